// SPDX-License-Identifier: MIT
// The samples of the chosen threads and time, and sums over them.
"use strict";

/**
 * @typedef {{pid: number, thread: number, from: number, until: number}} Filter
 *          -1 stands for every process or thread; times are in ticks
 * @typedef {{self: Float64Array, total: Float64Array}} Sums
 */

/** The samples of one recording that pass a filter, by node. */
class Weights {
    /**
     * @param {Data} data
     * @param {boolean[]} threads
     * @param {Filter} filter
     */
    constructor(data, threads, { from, until }) {
        const { samples, nodes } = data;
        const self = new Uint32Array(nodes.count);

        for (let i = 0; i < samples.count; i++)
            if (threads[samples.thread[i]] && samples.tick[i] >= from && samples.tick[i] < until)
                self[samples.node[i]]++;

        const total = self.slice();
        for (let node = nodes.count - 1; node > 0; node--)
            total[nodes.parent[node]] += total[node];

        this.data = data;
        this.threads = threads;
        this.self = self;
        this.total = total;
        this.sum = total[0];
    }

    /**
     * Sums by a key that each entry may have. A sample counts once towards a total, however often
     * its stack has the key.
     * @param {Int32Array | Uint32Array} keys  by entry; -1 for none
     * @param {number} count  of keys
     * @returns {Sums}
     */
    tally(keys, count) {
        const { nodes: { site, end, count: nodes }, sites: { start } } = this.data;
        const [self, total] = [new Float64Array(count), new Float64Array(count)];
        const countedUntil = new Uint32Array(count);

        for (let node = 1; node < nodes; node = this.total[node] > 0 ? node + 1 : end[node]) {
            const last = start[site[node] + 1] - 1;

            for (let entry = start[site[node]]; entry <= last; entry++) {
                const key = keys[entry];

                if (key >= 0 && node >= countedUntil[key]) {
                    total[key] += this.total[node];
                    countedUntil[key] = end[node];
                }
            }
            if (keys[last] >= 0)
                self[keys[last]] += this.self[node];
        }
        return { self, total };
    }

    /**
     * The same for keys that a function gives.
     * @param {number} count
     * @param {(entry: number, site: number) => number} keyOf
     */
    tallyBy(count, keyOf) {
        const { sites, entries } = this.data;
        const keys = new Int32Array(entries.count);

        for (let site = 0, entry = 0; site < sites.count; site++)
            for (; entry < sites.start[site + 1]; entry++)
                keys[entry] = keyOf(entry, site);
        return this.tally(keys, count);
    }

    /** @param {number} weight */
    share(weight) {
        return this.sum > 0 ? weight / this.sum : 0;
    }
}

class Scope {
    /**
     * @param {Data} data
     * @param {Filter} filter
     */
    constructor(data, filter) {
        const { threads, entries, methods } = data;
        const chosen = threads.map((it, i) => it.recording === 0 &&
            (filter.pid < 0 || it.pid === filter.pid) &&
            (filter.thread < 0 || i === filter.thread));

        // Another run has other ids, so its processes and threads are known by their names.
        const example = threads[chosen.indexOf(true)];
        const alike = threads.map(it => it.recording === 1 &&
            (filter.pid < 0 && filter.thread < 0 || it.process === example.process) &&
            (filter.thread < 0 || it.name === example.name));

        const [worth, baseWorth] = data.recordings.map(it => it.period / it.kept);

        this.scale = worth && baseWorth ? baseWorth / worth : 1;
        this.filter = filter;
        this.now = new Weights(data, chosen, filter);
        this.base = data.recordings.length > 1 ? new Weights(data, alike, filter) : null;
        this.methods = this.now.tally(entries.method, methods.length);
        this.baseMethods = this.base && this.base.tally(entries.method, methods.length);
        this.pid = filter.thread < 0 ? filter.pid : example.pid;
    }

    /**
     * How many samples more than in the base, if that had been sampled alike.
     * @param {number} now
     * @param {number} before
     */
    growth(now, before) {
        return now - before * this.scale;
    }

    /** @param {number} growth */
    formatGrowth(growth) {
        const { countsTime, period, kept } = this.now.data.recordings[0];
        const size = Math.abs(growth);

        return (growth < 0 ? "−" : "+") +
            (countsTime ? formatDuration(size * period / kept / 1e9) : formatCount(size));
    }

    /**
     * The same from -1 for gone to 1 for new. It is 0 within two standard deviations, as chance
     * alone moves the small frames of any two recordings a long way.
     * @param {number} now
     * @param {number} before
     */
    change(now, before) {
        const growth = this.growth(now, before);

        return growth ** 2 > 4 * (now + before * this.scale ** 2)
            ? growth / Math.max(now, before * this.scale) : 0;
    }
}

/** The methods whose names have a text, and the stacks that have one of those. */
class Search {
    /**
     * @param {Data} data
     * @param {string} text  or a regular expression between slashes; throws if that is malformed
     */
    constructor({ methods, nodes, sites, entries }, text) {
        const source = /^\/.+\/$/.test(text) ? text.slice(1, -1)
                                             : text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
        const pattern = new RegExp(source, text === text.toLowerCase() ? "i" : "");

        this.methods = methods.map(method => pattern.test(method.name));
        this.nodes = new Uint8Array(nodes.count);
        for (let node = 1; node < nodes.count; node++) {
            const site = nodes.site[node];
            let found = this.nodes[nodes.parent[node]] > 0;

            for (let entry = sites.start[site]; !found && entry < sites.start[site + 1]; entry++)
                found = this.methods[entries.method[entry]];
            this.nodes[node] = Number(found);
        }
    }

    /** @param {Weights} weights */
    weigh(weights) {
        return weights.self.reduce((sum, weight, node) => sum + weight * this.nodes[node], 0);
    }
}
