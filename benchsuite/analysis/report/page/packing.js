// Unpacks the blocks that packing.py writes.

const ARRAY_TYPES = { float32: Float32Array, float64: Float64Array, uint32: Uint32Array };
const unpacked = new Map();

function unpack(name) {
  if (!unpacked.has(name)) unpacked.set(name, readBlock(name));
  return unpacked.get(name);
}

async function readBlock(name) {
  const bytes = await inflate(document.getElementById(`block-${name}`).textContent);
  let offset = bytes.indexOf("\n".charCodeAt(0)) + 1;
  const block = JSON.parse(new TextDecoder().decode(bytes.subarray(0, offset)));
  for (const [key, type, length] of block.arrays) {
    block[key] = interleave(bytes.subarray(offset), ARRAY_TYPES[type], length);
    offset += block[key].byteLength;
  }
  return block;
}

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function interleave(planes, Type, length) {
  const size = Type.BYTES_PER_ELEMENT;
  const bytes = new Uint8Array(length * size);
  for (let plane = 0; plane < size; plane++) {
    for (let index = 0; index < length; index++) bytes[index * size + plane] = planes[plane * length + index];
  }
  return new Type(bytes.buffer);
}
