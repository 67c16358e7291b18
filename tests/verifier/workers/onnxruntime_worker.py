"""Serves the onnxruntime of its own environment to `onnx_engines.py`, which gives the protocol."""

import json
import sys

import numpy as np
import onnxruntime


def decode(type, dims, data):
    flat = np.array(data, object) if type == "string" else np.frombuffer(bytes.fromhex(data), type)
    return flat.reshape(dims)


def encode(array):
    if array.dtype == object:
        return {"type": "string", "dims": array.shape, "data": array.ravel().tolist()}
    return {"type": array.dtype.name, "dims": array.shape, "data": array.tobytes().hex()}


def serve():
    for request in map(json.loads, sys.stdin):
        try:
            outputs = {}
            if "load" in request:
                session = onnxruntime.InferenceSession(request["load"])
            else:
                tensors = session.run(
                    None, {name: decode(**x) for name, x in request["run"].items()}
                )
                names = [output.name for output in session.get_outputs()]
                outputs = dict(zip(names, map(encode, tensors), strict=True))
            print(json.dumps({"outputs": outputs}), flush=True)
        except Exception as error:
            print(json.dumps({"error": str(error)}), flush=True)


if __name__ == "__main__":
    serve()
