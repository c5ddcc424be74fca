// Scores one text with an exported default model: node classify.mjs DIRECTORY TEXT
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import murmurhash from "murmurhash";

// ONNX Runtime reads this variable at import.
process.env.ORT_DISABLE_TELEMETRY = "1";
const { InferenceSession, Tensor } = await import("onnxruntime-node");

const [directory, text] = process.argv.slice(2);
const readModelFile = (name) => readFileSync(join(directory, name));
const { columns, encoder, gate } = JSON.parse(readModelFile("settings.json"));

// A safetensors file is its header's size, a JSON header, and the arrays' bytes.
const weights = readModelFile("weights.safetensors");
const dataOffset = 8 + Number(weights.readBigUInt64LE());
const header = JSON.parse(weights.subarray(8, dataOffset));
function loadArray(name) {
  const { dtype, data_offsets: [from, to] } = header[name];
  const bytes = Uint8Array.from(weights.subarray(dataOffset + from, dataOffset + to));
  return new { F32: Float32Array, F64: Float64Array, I32: Int32Array }[dtype](bytes.buffer);
}

// Features are [row, value] pairs.
function normalizeL2(features) {
  const length = Math.hypot(...features.map(([, value]) => value));
  return features.map(([row, value]) => [row, value / length]);
}

function applyLinear(bias, features, matrix) {
  const addTerm = (label) => (sum, [row, value]) => sum + value * matrix[row * columns.length + label];
  return columns.map((_, label) => features.reduce(addTerm(label), bias[label]));
}

function computeMargin(logits) {
  const [best, second] = logits.toSorted((left, right) => right - left);
  return best - second;
}

function computeNgramFeatures(buckets) {
  const words = text.toLowerCase().match(/[\p{L}\p{N}_]{2,}/gu) ?? [];
  const pairs = words.slice(1).map((word, index) => `${words[index]} ${word}`);
  const [ids, idf] = [loadArray(`${buckets}.ids`), loadArray(`${buckets}.idf`)];
  const findRow = (ngram) => ids.indexOf(Math.abs(murmurhash.v3(ngram, 0) | 0) % 2 ** 30);
  const groups = [...Map.groupBy([...words, ...pairs], findRow)].filter(([row]) => row >= 0);
  return normalizeL2(groups.map(([row, occurrences]) => [row, (1 + Math.log(occurrences.length)) * idf[row]]));
}

// Yield the text's vector after each graph of the encoder.
async function* encodeByDepth() {
  const { ids } = new Tokenizer(JSON.parse(readModelFile("tokenizer.json")), {}).encode(encoder.recipe.prefix + text.trim());
  if (ids.length > encoder.window) throw new Error(`Expected at most ${encoder.window} tokens.`);
  let states = new Tensor("int64", ids.map(BigInt), [1, ids.length]);
  for (let graphNumber = 1; graphNumber <= encoder.graphs; graphNumber++) {
    const session = await InferenceSession.create(join(directory, `encoder-${graphNumber}.onnx`));
    states = (await session.run({ [session.inputNames[0]]: states })).output_states;
    const sums = new Array(states.dims[2]).fill(0);
    states.data.forEach((value, index) => (sums[index % sums.length] += value));
    yield [graphNumber - 1, normalizeL2([...sums.entries()])];
  }
}

async function predictLogits() {
  const ngramFeatures = gate && computeNgramFeatures("first_buckets");
  const ngramLogits = gate && applyLinear(loadArray("first.bias"), ngramFeatures, loadArray("first.weights"));
  if (gate && computeMargin(ngramLogits) >= (gate.least_margin ?? Infinity) && ngramFeatures.length >= gate.least_known) return ngramLogits;
  for await (const [depth, vector] of encodeByDepth()) {
    if (depth === encoder.graphs - 1) {
      const sparseLogits = applyLinear(loadArray("last.bias"), computeNgramFeatures("last_buckets"), loadArray("last.sparse"));
      return applyLinear(sparseLogits, vector, loadArray("last.dense"));
    }
    if (!header["exits.weights"]) continue;
    const inputs = [...vector.map(([, value]) => Math.f16round(value)), ...ngramLogits];
    const [bias, matrix] = [loadArray("exits.biases"), loadArray("exits.weights")];
    const logits = applyLinear(bias.subarray(depth * columns.length), [...inputs.entries()], matrix.subarray(depth * columns.length * inputs.length));
    if (computeMargin(logits) >= loadArray("exits.least_margins")[depth]) return logits;
  }
}

const logits = await predictLogits();
const exponentials = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
const total = exponentials.reduce((sum, value) => sum + value);
console.log(JSON.stringify(Object.fromEntries(columns.map((name, label) => [name, exponentials[label] / total]))));
