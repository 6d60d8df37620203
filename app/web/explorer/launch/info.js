// CubeCL's packed `info`, which an exported launch has in place of scalars, lengths and shapes.

import { range } from "../common/words.js";
import { contentsOf, printed, valuesPerScalar } from "../results/contents.js";
import { Refusal } from "../service.js";

/** Each tensor's `shape` and `strides`, by binding. The service has accepted the block. */
export function tensorsIn(info, manifest) {
  const words = wordsOf(info, manifest);
  const tail = words.from(manifest.info_bytes);
  const tensors = [...manifest.bindings.entries()].filter(([, binding]) => binding.shape_at != null);
  // The block need not hold ranks. Each shape ends where the next starts, and the last at the first strides.
  const starts = tensors.map(([, binding]) => words.at(binding.shape_at));
  if (tensors.length) starts.push(words.at(tensors[0][1].strides_at));
  const described = tensors.map(([position, binding], order) => {
    const shape = tail.slice(starts[order], starts[order + 1]);
    const firstStride = words.at(binding.strides_at);
    return [position, { shape, strides: tail.slice(firstStride, firstStride + shape.length) }];
  });
  return new Map(described);
}

/** The same launch with no `info`, so that its parts can be changed. */
export function unpacked({ info, buffers, ...launch }, manifest) {
  const words = wordsOf(info, manifest);
  const tensors = tensorsIn(info, manifest);
  const plain = manifest.bindings.map((binding, position) => {
    if (binding.kind === "tensor_map") return buffers[position];
    const used = cutTo(buffers[position], words.at(binding.buffer_len_at) * binding.item_bytes);
    return { ...used, ...tensors.get(position) };
  });
  const scalars = manifest.scalars.map((slot) => [slot.name, scalarIn(words.block, slot, manifest)]);
  return { ...launch, buffers: plain, scalars: Object.fromEntries(scalars) };
}

function wordsOf(info, { address_type: type, info_bytes: leastBytes }) {
  const block = decoded(info);
  if (block.length < leastBytes) throw Refusal.saying("This launch's `info` is too short. Is it another kernel's?");
  const { at, width, length } = contentsOf({ data: info }, type);
  return {
    block,
    at: (offset) => Number(at(offset / width)),
    from: (offset) => Array.from({ length: length - offset / width }, (_, word) => Number(at(offset / width + word))),
  };
}

/** CubeCL binds whole allocations, and the block says how much of each one counts. */
function cutTo(buffer, bytes) {
  return buffer.data === undefined ? buffer : { ...buffer, data: decoded(buffer.data).slice(0, bytes).toBase64() };
}

/** A float of 8 bits or fewer is left for the user to give. */
function scalarIn(block, { type, offset }, manifest) {
  const concrete = ["usize", "index"].includes(type) ? manifest.address_type : type;
  const { at, areCodes } = contentsOf({ data: block.slice(offset).toBase64() }, concrete);
  if (areCodes) return "";
  return range(valuesPerScalar(type)).map((part) => printed(at(part), concrete));
}

function decoded(base64) {
  try {
    return Uint8Array.fromBase64(base64);
  } catch {
    throw Refusal.saying("This launch's `info` and `data` must be base64.");
  }
}
