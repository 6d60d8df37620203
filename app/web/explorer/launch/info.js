// CubeCL's packed `info`, which an exported launch has in place of scalars, lengths and shapes. The service unpacks it.

import { elementOf } from "../common/elements.js";
import { printed } from "../results/contents.js";
import { Refusal, post } from "../service.js";
import { numberIn } from "./numbers.js";

/** Its `scalars`, and for each of its `buffers` the `bytes` that count, and a tensor's `shape` and `strides`. */
export async function contentsOfInfo(info, kernel, { target }, signal) {
  return (await post("verify", kernel, { target, info }, signal)).info;
}

/** The same launch with no `info`, so that its parts can be changed. */
export async function unpacked({ info, buffers, ...launch }, manifest, kernel, settings) {
  const contents = await contentsOfInfo(info, kernel, settings);
  const plain = contents.buffers.map(({ bytes, ...tensor }, position) =>
    buffers[position].tensor_map ? buffers[position] : { ...cutTo(buffers[position], bytes), ...tensor },
  );
  const scalars = manifest.scalars.map(({ name, type }) => {
    const shortest = (part) => numberIn(printed(part, elementOf(type, manifest)));
    const value = contents.scalars[name];
    return [name, Array.isArray(value) ? value.map(shortest) : shortest(value)];
  });
  return { ...launch, buffers: plain, scalars: Object.fromEntries(scalars) };
}

/** CubeCL binds whole allocations, and the block says how much of each one counts. */
function cutTo(buffer, bytes) {
  if (buffer.data === undefined) return buffer;
  try {
    return { ...buffer, data: Uint8Array.fromBase64(buffer.data).slice(0, bytes).toBase64() };
  } catch {
    throw Refusal.saying("This launch's `data` must be base64.");
  }
}
