// SPDX-License-Identifier: MIT
// The table of the hottest methods, or of those that a search has found.
"use strict";

const HOTTEST_ROWS = 100;

class Hottest {
    /** @param {Page} page */
    constructor(page) {
        this.page = page;
        this.order = page.scope.base ? "Δ Self" : "Self";
        this.rows = HOTTEST_ROWS;
    }

    /** Each gives a method's share, or its growth. */
    columns() {
        const { scope } = this.page;
        const { now, methods, baseMethods } = scope;
        /** @type {Record<string, (method: number) => number>} */
        const columns = {
            Self: method => now.share(methods.self[method]),
            Total: method => now.share(methods.total[method]),
        };

        if (baseMethods) {
            columns["Δ Self"] = it => scope.growth(methods.self[it], baseMethods.self[it]);
            columns["Δ Total"] = it => scope.growth(methods.total[it], baseMethods.total[it]);
        }
        return columns;
    }

    /** @param {string} name */
    heading(name) {
        const element = button("plain", () => {
            this.order = name;
            this.page.showPanel();
        }, name);

        element.id = `by ${name}`.replace(/ /g, "-");
        element.title = `Sort by ${name}`;
        element.setAttribute("aria-pressed", String(name === this.order));
        return element;
    }

    /**
     * The style in which each of these methods has the most samples of its own, or else in all.
     * @param {number[]} methods
     */
    stylesOf(methods) {
        const { data: { entries, styles, methods: all }, scope } = this.page;
        const rank = new Int32Array(all.length).fill(-1);

        methods.forEach((method, i) => rank[method] = i);

        const { self, total } = scope.now.tallyBy(methods.length * styles.length, entry =>
            rank[entries.method[entry]] < 0
                ? -1 : rank[entries.method[entry]] * styles.length + entries.style[entry]);
        return methods.map((method, i) => {
            const weights = (scope.methods.self[method] > 0 ? self : total)
                .subarray(i * styles.length, (i + 1) * styles.length);

            return scope.methods.total[method] > 0 ? weights.indexOf(Math.max(...weights)) : -1;
        });
    }

    /** @param {number} method @param {number} style */
    nameCell(method, style) {
        const { page } = this;
        const { name } = page.data.methods[method];
        const mark = swatch(style < 0 ? "none" : page.colours.styles[style]);
        const link = button("plain", () => page.showMethod(method, true), mark, shortName(name));

        link.id = `method-${method}`;
        link.title = style < 0 ? name : `${name}\nmostly ${page.data.styles[style].name}`;
        return make("td", "name", link);
    }

    render() {
        const { data, scope: { methods, baseMethods }, search } = this.page;
        const columns = this.columns();
        const value = columns[this.order];
        const all = [...data.methods.keys()]
            .filter(it => methods.total[it] > 0 || baseMethods && baseMethods.total[it] > 0)
            .filter(it => !search || search.methods[it])
            .sort((a, b) => Math.abs(value(b)) - Math.abs(value(a)) ||
                            methods.total[b] - methods.total[a]);
        const shown = all.slice(0, this.rows);
        const styles = this.stylesOf(shown);
        const cells = Object.entries(columns).map(([name, of]) => {
            const peak = peakOf(shown.map(it => Math.abs(of(it))));

            return (/** @type {number} */ it) => name.startsWith("Δ")
                ? barCell(this.page.scope.formatGrowth(of(it)), Math.abs(of(it)) / peak,
                          of(it) > 0 ? "more" : "less")
                : barCell(formatShare(of(it), 1), of(it) / peak, name.toLowerCase());
        });
        const rows = shown.map((method, i) =>
            make("tr", "", ...cells.map(cell => cell(method)), this.nameCell(method, styles[i])));
        const title = search ? "Methods that match" : "Hottest methods";
        const more = button("", () => {
            this.rows *= 4;
            this.page.showPanel();
        }, `Show more of the ${formatCount(all.length)}`);

        more.id = "more";
        more.hidden = shown.length === all.length;
        return [
            make("h2", "", title),
            steerByArrows(table(title, Object.keys(columns).map(it => this.heading(it)), ["Method"],
                                rows)),
            more,
        ];
    }
}
