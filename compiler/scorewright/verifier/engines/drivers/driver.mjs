// Scores rows with the module that is its argument. A line holds rows, divided by ";": the names of
// the inputs, those of the outputs, and then the rows to score. A cell is null, true, false, an
// integer, "d" and a double, or "s" and UTF-8 in hexadecimal.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

function decoded(cell) {
  if (cell[0] === "s") return Buffer.from(cell.slice(1), "hex").toString();
  return cell[0] === "d" ? Number(cell.slice(1)) : JSON.parse(cell);
}

function encoded(value) {
  if (typeof value === "string") return "s" + Buffer.from(value).toString("hex");
  return typeof value === "number" ? "d" + (Object.is(value, -0) ? "-0" : value) : String(value);
}

let model;
for await (const line of createInterface({ input: process.stdin })) {
  try {
    if (!model) (model = await import(pathToFileURL(process.argv[2]))).selfTest();
    const [inputs, outputs, ...rows] = line.split(";").map((r) => (r ? r.split(" ").map(decoded) : []));
    const scored = rows.map((row) => model.score(Object.fromEntries(inputs.map((name, i) => [name, row[i]]))));
    console.log("rows " + scored.map((got) => outputs.map((name) => encoded(got[name])).join(" ")).join(";"));
  } catch (error) {
    console.log("error " + encoded(error.message));
  }
}
