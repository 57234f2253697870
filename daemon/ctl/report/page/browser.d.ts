// SPDX-License-Identifier: MIT
// What browsers have, but TypeScript 4.8 does not declare.

declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
    constructor(format: "deflate");
}
