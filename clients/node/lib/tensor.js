'use strict';
// Tensors in typed arrays, and their bytes on the socket.

const { invalidArgument } = require('./error');

// JavaScript has no arrays of the narrow floats, so those are held as their bits. A plain array's type is the
// first that it is listed for.
const ARRAY_TYPES = {
  i8: Int8Array,
  i16: Int16Array,
  i32: Int32Array,
  i64: BigInt64Array,
  u8: Uint8Array,
  u16: Uint16Array,
  u32: Uint32Array,
  u64: BigUint64Array,
  f32: Float32Array,
  f64: Float64Array,
  bool: Uint8Array,
  f16: Uint16Array,
  bf16: Uint16Array,
  e4m3: Uint8Array,
  e5m2: Uint8Array,
};
const PAYLOAD_ALIGNMENT = 64;

function isTypedArray(value) {
  return ArrayBuffer.isView(value) && !(value instanceof DataView);
}

/** By name, since `instanceof` fails for arrays from another realm, as under Jest. */
function holds(data, dtype) {
  return ARRAY_TYPES[dtype]?.name === data[Symbol.toStringTag].replace('Clamped', '');
}

class Tensor {
  constructor(data, shape = [data?.length], { dtype, strides, offset } = {}) {
    if (!isTypedArray(data)) throw invalidArgument('a tensor holds a typed array, such as a Float32Array');
    dtype ??= Object.keys(ARRAY_TYPES).find((name) => holds(data, name));
    if (!holds(data, dtype)) {
      const hint = ARRAY_TYPES[dtype] ? `is held in a ${ARRAY_TYPES[dtype].name}` : 'is not an element type';
      throw invalidArgument(`${dtype ?? data[Symbol.toStringTag]} ${hint}`);
    }
    const isView = strides !== undefined || offset !== undefined;
    const elements = shape.reduce((product, length) => product * length, 1);
    if (!isView && elements !== data.length) {
      throw invalidArgument(`the shape [${shape.join(', ')}] has ${elements} elements, but the array has ${data.length}`);
    }
    Object.assign(this, { dtype, shape: [...shape], data }, isView ? { strides, offset } : {});
  }

  /** `payload` starts at a multiple of 8 bytes, and the array shares its memory where it can. */
  static fromReply({ dtype, shape, bytes: [start, length] }, payload) {
    const Type = ARRAY_TYPES[dtype];
    const data =
      start % Type.BYTES_PER_ELEMENT === 0
        ? new Type(payload.buffer, payload.byteOffset + start, length / Type.BYTES_PER_ELEMENT)
        : new Type(Uint8Array.from(payload.subarray(start, start + length)).buffer);
    return new Tensor(data, shape, { dtype });
  }
}

function tensor(data, shape, options) {
  return new Tensor(data, shape, options);
}

function isTensor(value) {
  return value instanceof Tensor || isTypedArray(value);
}

/** The raw bytes that follow one request's line. */
class Payload {
  parts = [];
  size = 0;

  /** Gives the protocol's form of a Tensor or a typed array. */
  add(value) {
    const { data, ...view } = value instanceof Tensor ? value : new Tensor(value);
    const padding = (PAYLOAD_ALIGNMENT - (this.size % PAYLOAD_ALIGNMENT)) % PAYLOAD_ALIGNMENT;
    // A copy, since the socket sends later, and the caller may by then have reused the array.
    this.parts.push(Buffer.alloc(padding), Buffer.from(new Uint8Array(data.buffer, data.byteOffset, data.byteLength)));
    this.size += padding + data.byteLength;
    return { ...view, bytes: [this.size - data.byteLength, data.byteLength] };
  }
}

module.exports = { Payload, Tensor, isTensor, tensor };
