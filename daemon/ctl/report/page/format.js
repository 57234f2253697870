// SPDX-License-Identifier: MIT
// Numbers and names as the page shows them.
"use strict";

const WHOLE_NUMBER = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number[]} numbers */
function sumOf(numbers) {
    return numbers.reduce((sum, it) => sum + it, 0);
}

/**
 * The largest, as something to divide by.
 * @param {Iterable<number>} numbers
 */
function peakOf(numbers) {
    let peak = Number.MIN_VALUE;

    for (const number of numbers)
        peak = Math.max(peak, number);
    return peak;
}

/** @param {number} count */
function formatCount(count) {
    return WHOLE_NUMBER.format(count);
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
    return `${formatCount(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
    const percent = whole > 0 ? 100 * part / whole : 0;

    if (percent > 0 && percent < 0.005)
        return "<0.01%";
    return `${percent.toFixed(percent > 0 && percent < 0.995 ? 2 : 1)}%`;
}

/** @param {number} seconds */
function formatDuration(seconds) {
    if (seconds >= 1)
        return `${seconds.toFixed(seconds < 100 ? 2 : 0)} s`;
    return `${Number((1000 * seconds).toPrecision(3))} ms`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
    if (bytes < 1024)
        return `${bytes} B`;
    return bytes < 2 ** 20 ? `${(bytes / 2 ** 10).toFixed(1)} KiB`
                           : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {string} path */
function baseName(path) {
    return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * A method's heading. Of a long name, as .NET's are, the gist comes first.
 * @param {Method} method
 */
function headingOf({ name, module }) {
    const long = name.length > 80;

    return [`${long ? shortName(name) : name} `,
            make("small", "", `${long ? name : ""} ${module}`.trim())];
}

/**
 * For where a name does not fit: its class and function, without package, types or path.
 * @param {string} name
 */
function shortName(name) {
    const script = /^\w+:(.*?) ?(\S+?)(:\d+):\d+$/.exec(name);

    if (script)
        return script[1] || baseName(script[2]) + script[3];
    if (name.startsWith("["))
        return name;

    let bare = name.replace(/^.*?\[[\w.]+\] (?=.*::)/, "")
        .replace(/\(anonymous namespace\)::/g, "").replace(/^(py::.*?):[/<].*/, "$1");

    // Templates' arguments, from the inside out. "<init>" follows no word, and stays.
    for (let before = ""; before !== bare;)
        [before, bare] = [bare, bare.replace(/(\w)<[^<>]*>/g, "$1")];
    bare = bare.replace(/(.)\(.*/, "$1").replace(/(\.(cold|part|isra|constprop|\d+))+$/, "");

    const tail = /[^.:\s]+(\.|::\.?)[^.:]+$/.exec(bare);
    return tail ? tail[0] : bare;
}
