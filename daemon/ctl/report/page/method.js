// SPDX-License-Identifier: MIT
// All about one method: how it ran, its versions, where it was inlined, and its code.
"use strict";

const HOSTS_SHOWN = 50;

class MethodView {
    /**
     * @param {Page} page
     * @param {number} method
     */
    constructor(page, method) {
        this.page = page;
        this.method = method;
        /** @type {Version | undefined} the one that the user chose */
        this.chosen = undefined;
    }

    /** @param {number} seconds */
    time(seconds) {
        if (seconds === Infinity)
            return "";
        return `${seconds.toFixed(3).replace("-", "−")} s`;
    }

    /**
     * @param {number} index
     * @param {HTMLElement[]} cells
     * @param {boolean} shown
     */
    versionRow(index, cells, shown) {
        const { page } = this;
        const { styles, methods, versions, threads } = page.data;
        const version = versions[index];
        const own = version.method === this.method;
        const choose = button("plain", () => {
            this.chosen = version;
            page.showPanel();
        }, swatch(page.colours.styles[version.style]), styles[version.style].name);
        const remarks = [
            !own && shortName(methods[version.method].name),
            own && version.compileId && `id ${version.compileId}`,
            version.origin,
            threads.some(it => !it.recording && it.pid !== version.pid) && `pid ${version.pid}`,
        ];
        const remark = make("td", own ? "name muted" : "name", remarks.filter(Boolean).join(", "));

        choose.id = `version-${index}`;
        choose.setAttribute("aria-pressed", String(shown));
        remark.title = `${methods[version.method].name} at ${version.address}`;

        const row = make("tr", shown ? "chosen" : "", ...cells,
                         make("td", "number", this.time(version.begin)),
                         make("td", "number", this.time(version.end)),
                         make("td", "number", formatBytes(version.size)),
                         make("td", "", choose), remark);
        row.addEventListener("click", event => event.target === choose || choose.click());
        return row;
    }

    /** Its own versions and those that it was inlined into, and then the instructions of one. */
    renderVersions() {
        const { page, method } = this;
        const { data: { versions, versionsLeftOut, sites, entries, styles }, scope } = page;
        const byCode = new Map(versions.map((it, i) => [it.code || -1, i]));

        // A version's own samples include those of what was inlined into it.
        const sums = scope.now.tallyBy(versions.length, (entry, site) => {
            const key = byCode.get(sites.code[site]);

            return key !== undefined && (versions[key].method === method ||
                                         entries.method[entry] === method) ? key : -1;
        });
        const keys = [...versions.keys()]
            .filter(it => scope.pid < 0 || versions[it].pid === scope.pid);
        const own = keys.filter(it => versions[it].method === method)
            .sort((a, b) => versions[a].begin - versions[b].begin);
        const hosts = keys.filter(it => versions[it].method !== method && sums.total[it] > 0)
            .sort((a, b) => sums.total[b] - sums.total[a]);
        const compiled = [...own, ...hosts.slice(0, HOSTS_SHOWN)]
            .filter(it => styles[versions[it].style].kind !== "interpreted");
        const shown = this.chosen || versions[hottestOf(sums, compiled)];
        const cells = sampleCells(sums);
        const section = (/** @type {string} */ title, /** @type {number[]} */ rows,
                         /** @type {number} */ missing) => rows.length === 0 ? [] : [
            make("h3", "", title,
                 make("small", "", missing > 0 ? `${missing} more left out` : "")),
            make("div", "pane", steerByArrows(table(
                title, ["Self", "Total", "From", "Until", "Size"], ["Tier", ""],
                rows.map(it => this.versionRow(it, cells(it), versions[it] === shown))))),
        ];

        return [
            ...section("Versions", own, versionsLeftOut[method]),
            ...section("Inlined into", hosts.slice(0, HOSTS_SHOWN), hosts.length - HOSTS_SHOWN),
            ...renderLines(page, method),
            ...shown ? renderInstructions(page, shown, method) : [],
        ];
    }

    renderShares() {
        const { page: { data: { entries, styles }, scope, colours }, method } = this;
        const sums = scope.now.tallyBy(styles.length, entry =>
            entries.method[entry] === method ? entries.style[entry] : -1);
        const row = (/** @type {Weights} */ of, /** @type {Sums} */ { self, total },
                     /** @type {number} */ key, /** @type {Content[]} */ ...label) =>
            make("tr", "", ...[self[key], total[key]].flatMap(weight => [
                make("td", "number", formatShare(weight, of.sum)),
                make("td", "number muted", formatCount(weight)),
            ]), make("td", "wide", ...label));
        const rows = this.page.styleOrder.filter(it => sums.total[it] > 0).map(it =>
            row(scope.now, sums, it, swatch(colours.styles[it]), styles[it].name));

        if (rows.length !== 1)
            rows.unshift(row(scope.now, scope.methods, method, make("b", "", "in all")));
        if (scope.base && scope.baseMethods)
            rows.push(row(scope.base, scope.baseMethods, method, make("b", "", "in the base")));
        return table("Samples", ["Self", "", "Total", ""], ["From all callers"], rows);
    }

    render() {
        const { page } = this;
        const { name } = page.data.methods[this.method];
        const back = button("", () => page.showMethod(-1, true), "← Hottest");

        back.id = "back";
        return [
            make("div", "controls", back, button("", () => page.searchFor(name), "Find"),
                 button("", () => page.setPivot(this.method, true), "Callers"),
                 button("", () => page.setPivot(this.method, false), "Callees")),
            make("h2", "symbol", ...headingOf(page.data.methods[this.method])),
            this.renderShares(),
            ...this.renderVersions(),
        ];
    }
}
