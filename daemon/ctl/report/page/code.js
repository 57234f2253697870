// SPDX-License-Identifier: MIT
// Source lines and instructions, with their samples.
"use strict";

const SOURCE_CONTEXT = 3;
const INSTRUCTION_CONTEXT = 6;
const SHORT_LISTING = 120;
const LEFT_OUT = "left out to keep the page small";

/**
 * The cells "Self" and "Total" of one row.
 * @param {Sums} sums
 * @returns {(key: number) => HTMLElement[]}
 */
function sampleCells({ self, total }) {
    const cells = [self, total].map(weights => {
        const peak = peakOf(weights);

        return (/** @type {number} */ key) => barCell(weights[key] ? formatCount(weights[key]) : "",
                                                      (weights[key] || 0) / peak,
                                                      weights === self ? "self" : "total");
    });

    return key => cells.map(cell => cell(key));
}

/**
 * A row with no samples.
 * @param {string} classes
 * @param {Content[]} content
 */
function remarkRow(classes, ...content) {
    const cell = make("td", "", ...content);

    cell.colSpan = 2;
    return make("tr", classes, make("td", ""), make("td", ""), cell);
}

/**
 * The page scrolls it to its row of class "hottest".
 * @param {HTMLElement} content
 */
function codePane(content) {
    const pane = make("div", "pane code", content);

    pane.tabIndex = 0;
    pane.setAttribute("role", "group");
    pane.setAttribute("aria-label", content.getAttribute("aria-label") || "");
    return pane;
}

/**
 * Of some keys, the one with the most samples of its own.
 * @param {Sums} sums
 * @param {number[]} keys
 */
function hottestOf({ self, total }, keys) {
    return keys.reduce((best, it) =>
        (self[it] - self[best] || total[it] - total[best]) > 0 ? it : best, keys[0]);
}

/**
 * @param {Data} data
 * @param {number} method
 * @returns {{files: Map<number, Map<number, number>>, keys: Int32Array, count: number}} a key for
 *          each of its lines, by file and line, and by entry
 */
function numberLines({ entries }, method) {
    const files = new Map();
    const keys = new Int32Array(entries.count).fill(-1);
    let count = 0;

    for (let entry = 0; entry < entries.count; entry++) {
        if (entries.method[entry] !== method)
            continue;

        const lines = files.get(entries.file[entry]) || new Map();
        if (!lines.has(entries.line[entry]))
            files.set(entries.file[entry], lines.set(entries.line[entry], count++));
        keys[entry] = lines.get(entries.line[entry]);
    }
    return { files, keys, count };
}

/**
 * The sampled lines and their neighbours, in order, without the indentation that all have.
 * @param {number[]} sampled
 * @param {Map<number, string>} text
 * @returns {Map<number, string>}
 */
function excerpt(sampled, text) {
    const shown = new Set(sampled);

    for (const line of sampled)
        for (let near = line - SOURCE_CONTEXT; near <= line + SOURCE_CONTEXT; near++)
            if (text.has(near))
                shown.add(near);

    const lines = [...shown].sort((a, b) => a - b);
    const indent = lines.map(line => (text.get(line) || "").search(/\S/))
        .reduce((least, it) => it < 0 ? least : Math.min(least, it), Infinity);
    return new Map(lines.map(line => [line, (text.get(line) || "").slice(indent)]));
}

/**
 * @param {Data} data
 * @param {number} file
 */
function describeFile({ files, sources, withSource }, file) {
    const source = sources.get(file);
    const absent = withSource ? "its text is left out" : "--source adds its text";
    const note = source ? source.note : absent;

    return note ? `${files[file]} (${note})` : files[file];
}

/**
 * A method's sampled lines, in all its versions and wherever it was inlined.
 * @param {Page} page
 * @param {number} method
 * @returns {Content[]}
 */
function renderLines({ data, scope }, method) {
    const { files, keys, count } = numberLines(data, method);
    const sums = scope.now.tally(keys, count);
    const cells = sampleCells(sums);
    const hottest = hottestOf(sums, [...sums.self.keys()]);
    const sampled = [...files].sort((a, b) => b[0] - a[0]).map(([file, byLine]) => ({
        file, byLine, lines: [...byLine].filter(it => sums.total[it[1]] > 0).map(it => it[0]),
    })).filter(it => it.lines.length > 0);
    const named = sampled.filter(it => it.file > 0).map(it => describeFile(data, it.file));

    const rows = sampled.flatMap(({ file, byLine, lines }, i) => {
        const source = data.sources.get(file);
        const text = excerpt(lines, source ? source.lines : new Map());
        const heading = named.length > 1 && file > 0 ? [remarkRow("place", named[i])] : [];

        return heading.concat([...text].map(([line, words]) => {
            const key = byLine.has(line) ? Number(byLine.get(line)) : -1;
            const apart = words && !text.has(line - 1) ? "apart" : "";

            return make("tr", key === hottest ? "hottest" : apart, ...cells(key),
                        make("td", "number muted", line ? String(line) : ""),
                        make("td", "wide", line ? words : "no line"));
        }));
    });

    return named.length === 0 ? [] : [
        make("h3", "lines", "Source lines", make("small", "", named.length > 1 ? "" : named[0])),
        codePane(table("Source lines", ["Self", "Total", "Line"], [""], rows)),
    ];
}

/** One version's instructions. Long stretches without samples are folded. */
class Listing {
    /**
     * @param {Page} page
     * @param {Version} version
     * @param {Row[]} rows
     * @param {number} method  which may be one that was inlined into it
     */
    constructor({ data, scope }, version, rows, method) {
        const { sites, entries } = data;
        /** @type {Set<number>} */
        const ofMethod = new Set();

        this.data = data;
        this.rows = rows;
        this.sums = scope.now.tallyBy(rows.length, (entry, site) => {
            const row = sites.code[site] === version.code ? this.rowAt(sites.offset[site]) : -1;

            if (row >= 0 && entries.method[entry] === method)
                ofMethod.add(row);
            return row;
        });
        this.cells = sampleCells(this.sums);
        this.hottest = hottestOf(this.sums, [...ofMethod]);
        this.files = new Map(data.files.map((name, file) => [name, file]));
    }

    /** @param {number} offset */
    rowAt(offset) {
        let [low, high] = [0, this.rows.length];

        while (high - low > 1) {
            const middle = low + high >> 1;

            [low, high] = this.rows[middle].offset <= offset ? [middle, high] : [low, middle];
        }
        return low;
    }

    /** @param {Row} row */
    placeRow({ file, line, inlined }) {
        const source = this.data.sources.get(this.files.get(file) || 0);
        const text = source && source.lines.get(line) || "";
        const row = remarkRow("place", line ? `${baseName(file)}:${line}` : "no line",
                              inlined && ` in ${shortName(inlined)}`,
                              make("span", "quoted", text.trim()));

        row.title = `${file}\n${inlined}`.trim();
        return row;
    }

    /** @param {number} from @param {number} until */
    renderRows(from, until) {
        return this.rows.slice(from, until).flatMap((row, i) => {
            const before = i > 0 ? this.rows[from + i - 1] : { file: "", line: 0, inlined: "" };
            const moved = row.line !== before.line || row.inlined !== before.inlined ||
                          row.line > 0 && row.file !== before.file;
            const [, mnemonic, operands] = /^(\S*)(.*)$/s.exec(row.text) || [];

            if (row.skipped)
                return [make("tr", "fold", ...this.cells(from + i), make("td", ""),
                             make("td", "", `${counted(row.skipped, "instruction")} ${LEFT_OUT}`))];
            return [
                ...row.label ? [remarkRow("label", `${row.label}:`, make(
                    "span", "loop", row.loop ? `loop of ${row.loop} bytes` : ""))] : [],
                ...moved ? [this.placeRow(row)] : [],
                make("tr", from + i === this.hottest ? "hottest" : "", ...this.cells(from + i),
                     make("td", "number muted", row.offset.toString(16)),
                     make("td", "wide", make("b", "", mnemonic), operands)),
            ];
        });
    }

    /** @param {number} from @param {number} until */
    renderFold(from, until) {
        const count = sumOf(this.rows.slice(from, until).map(row => row.skipped || 1));
        const fold = remarkRow("fold", button("plain", () => {
            const pane = fold.closest("div");

            fold.replaceWith(...this.renderRows(from, until));
            if (pane)
                pane.focus({ preventScroll: true });
        }, `⋯ ${counted(count, "instruction")} without samples`));

        return [fold];
    }

    render() {
        const { length } = this.rows;
        const near = new Uint8Array(length).fill(Number(length <= SHORT_LISTING));
        /** @type {HTMLElement[][]} */
        const runs = [];

        this.sums.total.forEach((weight, i) => {
            if (weight > 0)
                near.fill(1, Math.max(i - INSTRUCTION_CONTEXT, 0), i + INSTRUCTION_CONTEXT + 1);
        });
        for (let from = 0, until = 0; from < length; from = until) {
            while (until < length && near[until] === near[from])
                until++;
            runs.push(near[from] || until - from < 3 ? this.renderRows(from, until)
                                                     : this.renderFold(from, until));
        }
        return codePane(table("Instructions", ["Self", "Total", "Offset"], [""], runs.flat()));
    }
}

/**
 * @param {Page} page
 * @param {Version} version
 * @param {number} method
 * @returns {Content[]}
 */
function renderInstructions(page, version, method) {
    const bytes = page.data.listings.get(version.code);
    const { failure, rows } = bytes ? readListing(bytes) : {
        failure: version.code ? `They were ${LEFT_OUT}. jitdumpctl disasm has them.`
                              : "The page has them only for versions with samples.",
        rows: [],
    };
    const { name } = page.data.methods[version.method];
    const owner = version.method === method ? "" : ` ${shortName(name)}`;

    return [
        make("h3", "", "Instructions", make(
            "small", "", `${page.data.styles[version.style].name}${owner} at ${version.address}`)),
        failure ? make("p", "muted", failure) : new Listing(page, version, rows, method).render(),
    ];
}
