// SPDX-License-Identifier: MIT
// Reads the two sections that html*.c write. Each reader here mirrors one writer there.
"use strict";

/**
 * @typedef {{path: string, event: string, countsTime: boolean, date: number, ticks: number,
 *            duration: number, samples: number, kept: number, period: number}} Recording
 * @typedef {{name: string, kind: string, colour: number}} Style  a kind of frame, or a tier
 * @typedef {{name: string, module: string}} Method
 * @typedef {{recording: number, pid: number, tid: number, name: string, process: string}} Thread
 * @typedef {{pid: number, tick: number, style: number, compiles: number, bytes: number}} Change
 * @typedef {{method: number, code: number, pid: number, style: number, origin: string,
 *            address: string, size: number, begin: number, end: number,
 *            compileId: number}} Version  `code` is 0 if no stack has it; times are in seconds
 * @typedef {{offset: number, skipped: number, label: string, loop: number, file: string,
 *            line: number, inlined: string, text: string}} Row
 * @typedef {{note: string, lines: Map<number, string>}} SourceFile
 * @typedef {ReturnType<typeof readProfile> & ReturnType<typeof readTexts>} Data
 */

const UTF8 = new TextDecoder();

class Reader {
    /** @param {Uint8Array} bytes */
    constructor(bytes) {
        this.data = bytes;
        this.at = 0;
    }

    number() {
        let byte = this.data[this.at++];
        let value = byte & 127;

        for (let scale = 128; byte > 127; scale *= 128) {
            byte = this.data[this.at++];
            value += (byte & 127) * scale;
        }
        return value;
    }

    signed() {
        const value = this.number();

        return value % 2 ? -(value + 1) / 2 : value / 2;
    }

    bytes() {
        const size = this.number();

        return this.data.subarray(this.at, this.at += size);
    }

    text() {
        return UTF8.decode(this.bytes());
    }

    /** @template T @param {() => T} read */
    list(read) {
        return Array.from({ length: this.number() }, read);
    }

    /** @param {number} count */
    column(count) {
        const column = new Uint32Array(count);

        for (let i = 0; i < count; i++)
            column[i] = this.number();
        return column;
    }
}

/** @param {string} id */
async function openSection(id) {
    const binary = atob(byId(id, HTMLScriptElement).text);
    const bytes = new Uint8Array(binary.length);

    for (let i = 0; i < bytes.length; i++)
        bytes[i] = binary.charCodeAt(i);

    const stream = new Response(bytes).body;
    const plain = new Response(stream && stream.pipeThrough(new DecompressionStream("deflate")));
    return new Reader(new Uint8Array(await plain.arrayBuffer()));
}

/**
 * A site is an address in a stack. It has a run of entries: one for its function, and then one for
 * each call that was inlined there. Site 0 is the root's, and has none.
 * @param {Reader} reader
 */
function readSites(reader) {
    const frames = reader.number();
    const [method, style, file, line] = [0, 0, 0, 0].map(() => reader.column(frames));
    const count = reader.number();
    const [code, offset, length] = [0, 0, 0].map(() => reader.column(count));
    const start = new Uint32Array(count + 1);

    for (let i = 0; i < count; i++)
        start[i + 1] = start[i] + length[i];

    const frame = reader.column(start[count]);
    const ofEntries = (/** @type {Uint32Array} */ column) => frame.map(it => column[it]);
    return {
        sites: { count, code, offset, start },
        entries: {
            count: frame.length,
            method: ofEntries(method),
            style: ofEntries(style),
            file: ofEntries(file),
            line: ofEntries(line),
        },
    };
}

/**
 * The tree of all stacks' sites, in preorder: a node's descendants follow it, up to its `end`.
 * Its style is that of the code, so for inlined calls that of the tier which inlined them.
 * @param {Reader} reader
 * @param {ReturnType<typeof readSites>} tables
 */
function readNodes(reader, { sites, entries }) {
    const count = reader.number();
    const awaited = reader.column(count);
    const [parent, site, end] = [0, 0, 0].map(() => new Uint32Array(count));
    const style = new Uint8Array(count);
    const callees = Array.from({ length: sites.count }, () => /** @type {number[]} */ ([]));

    for (let node = 1, open = 0; node < count; open = node++) {
        while (awaited[open] === 0)
            open = parent[open];
        awaited[open]--;
        parent[node] = open;

        const known = callees[site[open]];
        const rank = reader.number();
        site[node] = rank > 0 ? known[rank - 1] : reader.number();
        if (rank === 0)
            known.push(site[node]);
        style[node] = entries.style[sites.start[site[node]]];
    }
    for (let node = count - 1; node >= 0; node--) {
        end[node] = end[node] || node + 1;
        end[parent[node]] = end[parent[node]] || end[node];
    }
    return { count, parent, site, end, style };
}

/** @param {Reader} reader */
function readSamples(reader) {
    const count = reader.number();
    const [node, thread, tick] = [0, 0, 0].map(() => reader.column(count));

    for (let i = 1; i < count; i++) {
        if (node[i] === 0 && thread[i] === thread[i - 1])
            tick[i] += tick[i - 1];
        node[i] += node[i - 1];
    }
    return { count, node, thread, tick };
}

/** @param {Reader} r */
function readProfile(r) {
    const tickSeconds = r.number() / 1e9;
    /** @type {Recording[]} */
    const recordings = r.list(() => ({
        path: r.text(), event: r.text(), countsTime: r.number() > 0, date: r.number(),
        ticks: r.number(), duration: r.number() / 1e9, samples: r.number(), kept: r.number(),
        period: r.number(),
    }));
    /** @type {Thread[]} */
    const threads = r.list(() => ({
        recording: r.number(), pid: r.number(), tid: r.number(), name: r.text(), process: r.text(),
    }));
    /** @type {Method[]} */
    const methods = r.list(() => ({ name: r.text(), module: r.text() }));
    const files = r.list(() => r.text());
    const { sites, entries } = readSites(r);
    const nodes = readNodes(r, { sites, entries });
    const samples = readSamples(r);
    /** @type {Version[]} */
    const versions = r.list(() => ({
        method: r.number(), code: r.number(), pid: r.number(), style: r.number(), origin: r.text(),
        address: r.text(), size: r.number(), begin: r.signed() / 1e6,
        end: r.number() ? r.signed() / 1e6 : Infinity, compileId: r.number(),
    }));
    const versionsLeftOut = r.column(r.number());
    /** @type {Change[]} */
    const changes = r.list(() => ({
        pid: r.number(), tick: r.signed(), style: r.number(), compiles: r.number(),
        bytes: r.signed(),
    }));
    /** @type {Style[]} */
    const styles = r.list(() => ({ name: r.text(), kind: r.text(), colour: r.number() }));
    const counts = styles.map(() => 0);
    const tiers = [...styles.keys()].filter(it => styles[it].name !== styles[it].kind);

    for (let i = 0; i < samples.count; i++)
        counts[nodes.style[samples.node[i]]]++;
    tiers.sort((a, b) => counts[b] - counts[a]).forEach(it => styles[it].colour = r.number());

    return {
        tickSeconds, recordings, threads, methods, files, sites, entries, nodes, samples, versions,
        versionsLeftOut, changes, styles,
    };
}

/** @param {Reader} r */
function readTexts(r) {
    const withSource = r.number() > 0;
    /** @type {Map<number, SourceFile>} */
    const sources = new Map();
    /** @type {Map<number, Uint8Array>} */
    const listings = new Map();

    for (let number; (number = r.number());) {
        const file = sources.get(number) || { note: "", lines: new Map() };

        file.note = r.text() || file.note;
        for (let line; (line = r.number());)
            file.lines.set(line, r.text());
        sources.set(number, file);
    }
    for (let code; (code = r.number());)
        listings.set(code, r.bytes());
    return { withSource, sources, listings };
}

/** @param {Uint8Array} bytes */
function readListing(bytes) {
    const [LABEL, LOOP, SOURCE, SKIP] = [1, 2, 4, 8];
    const r = new Reader(bytes);
    const failure = r.text();
    /** @type {Row[]} */
    const rows = [];
    let [offset, file, line, inlined] = [0, "", 0, ""];

    while (r.at < bytes.length) {
        const flags = r.number();
        const skipped = flags & SKIP ? r.number() : 0;
        const label = flags & LABEL ? `L${r.number()}` : "";
        const loop = flags & LOOP ? r.number() : 0;

        if (flags & SOURCE)
            [file, line, inlined] = [r.text(), r.number(), r.text()];
        rows.push({ offset, skipped, label, loop, file, line, inlined, text: r.text() });
        offset += r.number();
    }
    return { failure, rows };
}

/** @returns {Promise<Data>} */
async function readData() {
    const [profile, texts] = await Promise.all([openSection("profile"), openSection("texts")]);

    return { ...readProfile(profile), ...readTexts(texts) };
}
