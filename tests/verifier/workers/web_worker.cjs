// Serves onnxruntime-web, from the folder given as the argument, to onnx_engines.py.
const fs = require("node:fs");
const readline = require("node:readline");
const ort = require("node:module").createRequire(`${process.argv[2]}/`)("onnxruntime-web");

const ARRAYS = { float32: Float32Array, float64: Float64Array };
ort.env.wasm.numThreads = 1;

function decode({ type, dims, data }) {
  if (type === "string") return new ort.Tensor(type, data, dims);
  const bytes = Uint8Array.from(Buffer.from(data, "hex"));
  return new ort.Tensor(type, new ARRAYS[type](bytes.buffer), dims);
}

function encode({ type, dims, data }) {
  if (type === "string") return { type, dims, data };
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return { type, dims, data: bytes.toString("hex") };
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

async function serve() {
  let session;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    try {
      let outputs = {};
      if (request.load) {
        await session?.release();
        session = undefined;
        session = await ort.InferenceSession.create(fs.readFileSync(request.load));
      } else {
        outputs = mapValues(await session.run(mapValues(request.run, decode)), encode);
      }
      console.log(JSON.stringify({ outputs }));
    } catch (error) {
      console.log(JSON.stringify({ error: String(error) }));
    }
  }
}

serve();
