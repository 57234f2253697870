// SPDX-License-Identifier: MIT
// The controls, and the state that the views share.
"use strict";

const KIND_ORDER = ["interpreted", "compiled", "inlined", "native", "kernel", "unknown"];

class Page {
    /** @param {Data} data */
    constructor(data) {
        const { styles } = data;

        this.data = data;
        this.colours = new Colours(styles);
        this.styleOrder = [...styles.keys()].sort((a, b) =>
            KIND_ORDER.indexOf(styles[a].kind) - KIND_ORDER.indexOf(styles[b].kind) ||
            styles[a].name.localeCompare(styles[b].name));
        this.scope = new Scope(data, { pid: -1, thread: -1, from: 0, until: Infinity });
        /** @type {Search | null} */
        this.search = null;
        /** @type {MethodView | null} */
        this.methodView = null;
        this.pivot = -1;
        this.hottest = new Hottest(this);

        // These two draw themselves once they have a size.
        this.timeline = new Timeline(this);
        this.graph = new FlameGraph(this, this.makeTree());

        this.showHeader();
        this.listThreads();
        this.listen();
        this.showScope();
    }

    /** @param {string} id */
    isOn(id) {
        return byId(id, HTMLInputElement).checked;
    }

    /** @param {number} ticks */
    seconds(ticks) {
        const { tickSeconds } = this.data;

        return (ticks * tickSeconds).toFixed(Math.max(0, Math.round(-Math.log10(tickSeconds))));
    }

    makeTree() {
        const { now, base } = this.scope;

        return base && this.isOn("base-widths")
            ? new BoxTree(this.data, base, now, this.isOn("inverted"), this.pivot)
            : new BoxTree(this.data, now, base, this.isOn("inverted"), this.pivot);
    }

    /**
     * A box's weights in the recording and in the base.
     * @param {Box} box
     */
    weightsOf({ weight, other }) {
        return this.scope.base && this.isOn("base-widths") ? [other, weight] : [weight, other];
    }

    /** @param {Box} box */
    nameOf(box) {
        if (box.parent)
            return this.data.methods[box.method].name;
        return this.pivot < 0 ? "all" : `all call${this.graph.tree.inverted ? "er" : "ee"}s`;
    }

    /** @param {Box} box */
    colourOf(box) {
        if (!this.scope.base || !this.isOn("by-change"))
            return box.parent ? this.colours.styles[box.style] : this.colours.ofChange(0);

        const [now, before] = this.weightsOf(box);
        return this.colours.ofChange(this.scope.change(now, before));
    }

    /** @param {number[]} weights  by style */
    breakdown(weights) {
        const styles = this.styleOrder.filter(it => weights[it] > 0);

        return make("div", "keys", ...styles.map(it => make(
            "span", "", swatch(this.colours.styles[it]), `${this.data.styles[it].name} `,
            make("span", "muted",
                 styles.length > 1 ? `${formatShare(weights[it], sumOf(weights))} ` : ""))));
    }

    /**
     * @param {number} weight
     * @param {Weights} weights
     * @param {Recording} recording
     */
    amount(weight, weights, { countsTime, period, kept }) {
        const time = formatDuration(weight * period / kept / 1e9);

        return [formatShare(weight, weights.sum), counted(weight, "sample"), countsTime && time]
            .filter(Boolean).join(" · ");
    }

    /** @param {Box} box */
    describe(box) {
        const { data: { recordings, methods }, scope: { now, base }, graph: { tree } } = this;
        const [weight, before] = this.weightsOf(box);
        const { self } = box;
        const module = box.parent ? methods[box.method].module : "";
        const lines = [
            this.amount(weight, now, recordings[0]) +
                (tree.inverted || !self || base ? "" : ` · self ${formatShare(self, now.sum)}`),
            base && `Base: ${this.amount(before, base, recordings[1])}`,
            base &&
                this.scope.formatGrowth(this.scope.growth(weight, before)) +
                (this.scope.change(weight, before) ? "" : ", within chance"),
        ];

        return [
            make("b", "symbol", ...headingOf({ name: this.nameOf(box), module })),
            ...lines.flatMap(line => line ? [make("div", "", `${line} `)] : []),
            this.breakdown(box.styles),
        ];
    }

    showHeader() {
        const { recordings } = this.data;
        const facts = (/** @type {Recording} */ it) => [
            `${counted(it.samples, "sample")} of ${it.event}`, formatDuration(it.duration),
            it.date && `${new Date(it.date).toISOString().slice(0, 19).replace("T", " ")} UTC`,
        ].filter(Boolean).join(" · ");
        const notes = recordings.filter(it => it.kept < it.samples).map(it =>
            `To stay small, the page has ${formatCount(it.kept)} of the samples of ${it.path}, ` +
            "drawn at random. Counts are of those; a report with filters has more.");

        document.title = `${baseName(recordings[0].path)} – jitdumpctl report`;
        byId("title", HTMLElement).textContent = recordings[0].path;
        byId("facts", HTMLElement).textContent = facts(recordings[0]) +
            (recordings[1] ? ` — against ${recordings[1].path}: ${facts(recordings[1])}` : "");
        byId("notes", HTMLElement).textContent = notes.join(" ");
        byId("comparison", HTMLElement).hidden = recordings.length < 2;
    }

    /** Fills the lists of processes and of the chosen one's threads, the busiest first. */
    listThreads() {
        const { data: { threads, samples }, scope: { filter } } = this;
        const weights = threads.map(() => 0);
        /** @type {Map<number, {name: string, weight: number}>} */
        const processes = new Map();

        for (let i = 0; i < samples.count; i++)
            weights[samples.thread[i]]++;

        const own = [...threads.keys()].filter(it => threads[it].recording === 0)
            .sort((a, b) => weights[b] - weights[a]);
        for (const thread of own) {
            const { pid, process: name } = threads[thread];
            const process = processes.get(pid) || { name, weight: 0 };

            process.weight += weights[thread];
            processes.set(pid, process);
        }

        const sum = sumOf(own.map(it => weights[it]));
        const option = (/** @type {string} */ name, /** @type {number} */ weight,
                        /** @type {number} */ value, /** @type {number} */ chosen) =>
            new Option(`${name} – ${formatShare(weight, sum)}`, String(value), false,
                       value === chosen);
        const processList = byId("process", HTMLSelectElement);
        const threadList = byId("thread", HTMLSelectElement);
        const busiest = [...processes].sort((a, b) => b[1].weight - a[1].weight);

        processList.length = threadList.length = 1;
        for (const [pid, { name, weight }] of busiest)
            processList.add(option(`${name} ${pid}`, weight, pid, filter.pid));
        for (const it of own.filter(thread => filter.pid < 0 || threads[thread].pid === filter.pid))
            threadList.add(option(`${threads[it].name} ${threads[it].tid}`, weights[it], it,
                                  filter.thread));
    }

    showLegend() {
        const { data: { styles, nodes }, scope: { now, base }, colours } = this;
        const key = (/** @type {string} */ colour, /** @type {Content[]} */ ...label) =>
            make("span", "", swatch(colour), ...label);

        const self = new Float64Array(styles.length);
        for (let node = 1; node < nodes.count; node++)
            self[nodes.style[node]] += now.self[node];

        const kinds = this.styleOrder.map(it => key(
            colours.styles[it], `${styles[it].name} `,
            make("span", "muted", self[it] > 0 ? formatShare(self[it], now.sum) : "")));
        const changes = !base || !this.isOn("by-change") ? [] : base.sum === 0
            ? [make("b", "", "The base has no samples in threads of this name, at this time.")]
            : [key(colours.ofChange(0.7), "more than in the base"),
               key(colours.ofChange(-0.7), "less"),
               key(colours.ofChange(0), "within chance")];

        byId("legend", HTMLElement).replaceChildren(...kinds);
        byId("changes", HTMLElement).replaceChildren(...changes);
    }

    showMatches() {
        const { search, scope: { now } } = this;

        byId("matches", HTMLElement).textContent =
            search ? `${formatShare(search.weigh(now), now.sum)} match` : "";
    }

    /** Its controls have ids, so that the one with the focus can keep it. */
    showPanel() {
        const panel = byId("panel", HTMLElement);
        const focused = panel.querySelector(":focus");

        panel.replaceChildren(...(this.methodView || this.hottest).render());
        for (const row of panel.querySelectorAll(".hottest, .chosen")) {
            const pane = row.closest(".pane");

            if (pane && row instanceof HTMLElement)
                pane.scrollTop = row.offsetTop - pane.clientHeight / 2;
        }
        if (focused)
            (document.getElementById(focused.id) || panel).focus({ preventScroll: true });
    }

    showScope() {
        const { filter: { from, until }, now } = this.scope;
        const { ticks } = this.timeline;

        byId("from", HTMLInputElement).value = this.seconds(from);
        byId("until", HTMLInputElement).value = this.seconds(Math.min(until, ticks));
        byId("all-time", HTMLButtonElement).disabled = from === 0 && until >= ticks;
        byId("selected", HTMLElement).textContent = counted(now.sum, "sample");
        this.showLegend();
        this.showMatches();
        this.showPanel();
    }

    showGraph() {
        this.graph.show(this.makeTree());
        this.graph.tree.open(this.graph.current);
        this.showCurrent();
    }

    showCurrent() {
        byId("status", HTMLElement).replaceChildren(...this.describe(this.graph.current));
    }

    /**
     * @param {number} method  -1 for the table of the hottest
     * @param {boolean} focus
     */
    showMethod(method, focus) {
        const panel = byId("panel", HTMLElement);
        const before = this.methodView ? this.methodView.method : -1;

        if (method === before)
            return;
        this.methodView = method < 0 ? null : new MethodView(this, method);
        panel.scrollTop = 0;
        this.showPanel();
        if (focus) {
            this.graph.draw();
            (document.getElementById(`method-${before}`) || panel).focus();
        }
    }

    /**
     * @param {number} method  -1 for whole stacks
     * @param {boolean} inverted
     */
    setPivot(method, inverted) {
        this.pivot = method;
        byId("inverted", HTMLInputElement).checked = inverted;
        byId("unpivot", HTMLElement).hidden = method < 0;
        this.showGraph();
        byId("graph", HTMLElement).focus();
    }

    /** @param {Box} box */
    onSelect(box) {
        this.showCurrent();
        this.showMethod(box.method, false);
    }

    /** @param {Partial<Filter>} change */
    setFilter(change) {
        this.scope = new Scope(this.data, { ...this.scope.filter, ...change });
        this.showScope();
        this.timeline.count();
        this.showGraph();
    }

    /**
     * An end at the last tick is no end, as the base may go on.
     * @param {number} from
     * @param {number} until
     */
    setRange(from, until) {
        const { ticks } = this.timeline;
        const start = Math.max(0, Math.min(from, ticks - 1));
        const end = Math.max(until, start + 1);

        this.setFilter({ from: start, until: end < ticks ? end : Infinity });
    }

    onSearch() {
        const input = byId("search", HTMLInputElement);
        let malformed = false;

        try {
            this.search = input.value ? new Search(this.data, input.value) : null;
        } catch (error) {
            this.search = null;
            malformed = true;
        }
        this.showMatches();
        if (malformed)
            byId("matches", HTMLElement).textContent = "malformed expression";
        input.setAttribute("aria-invalid", String(malformed));
        this.timeline.count();
        this.graph.draw();
    }

    /** @param {string} name */
    searchFor(name) {
        byId("search", HTMLInputElement).value = name;
        this.onSearch();
        this.graph.selectMatch(1);
    }

    onTheme() {
        this.colours = new Colours(this.data.styles);
        this.showScope();
        this.showCurrent();
        this.timeline.draw();
        this.graph.draw();
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const click = (/** @type {string} */ id) => () => byId(id, HTMLElement).click();
        const focus = (/** @type {string} */ id) => () => byId(id, HTMLElement).focus();
        /** @type {Record<string, () => void>} */
        const actions = {
            "/": () => byId("search", HTMLInputElement).select(),
            "?": click("help"),
            n: () => this.graph.selectMatch(1),
            N: () => this.graph.selectMatch(-1),
            i: click("inverted"),
            g: focus("graph"),
            t: focus("timeline"),
            d: focus("panel"),
        };
        const typing =
            document.querySelector("input:not([type=checkbox]):focus, select:focus, [open]");

        if (event.key in actions && !typing && !event.ctrlKey && !event.altKey && !event.metaKey) {
            actions[event.key]();
            event.preventDefault();
        }
    }

    listen() {
        const on = (/** @type {string} */ id, /** @type {string} */ type,
                    /** @type {() => void} */ act) =>
            byId(id, HTMLElement).addEventListener(type, act);
        const chosen = (/** @type {string} */ id) => Number(byId(id, HTMLSelectElement).value);
        const ticks = (/** @type {string} */ id) =>
            Math.round(byId(id, HTMLInputElement).valueAsNumber / this.data.tickSeconds);
        const dark = matchMedia("(prefers-color-scheme: dark)");
        const root = document.documentElement;

        on("process", "change", () => {
            this.setFilter({ pid: chosen("process"), thread: -1 });
            this.listThreads();
        });
        on("thread", "change", () => this.setFilter({ thread: chosen("thread") }));
        for (const id of ["from", "until"])
            on(id, "change", () => this.setRange(ticks("from") || 0, ticks("until") || Infinity));
        on("all-time", "click", () => this.setRange(0, Infinity));
        for (const id of ["inverted", "base-widths"])
            on(id, "change", () => this.showGraph());
        on("by-change", "change", () => {
            this.showLegend();
            this.graph.draw();
        });
        on("unzoom", "click", () => this.graph.zoom(this.graph.tree.root));
        on("unpivot", "click", () => this.setPivot(-1, false));
        on("wide", "change", () => root.classList.toggle("wide-graph", this.isOn("wide")));
        on("help", "click", () => byId("keys", HTMLDialogElement).showModal());
        on("close", "click", () => byId("keys", HTMLDialogElement).close());
        on("theme", "click", () => {
            root.classList.toggle("dark");
            this.onTheme();
        });
        on("search", "input", () => {
            this.onSearch();
            this.methodView = null;
            this.showPanel();
        });
        byId("search", HTMLElement).addEventListener("keydown", event => {
            if (event.key === "Enter")
                this.graph.selectMatch(event.shiftKey ? -1 : 1);
        });
        dark.addEventListener("change", () => {
            root.classList.toggle("dark", dark.matches);
            this.onTheme();
        });
        document.addEventListener("keydown", event => this.onKey(event));
    }
}

async function main() {
    const root = document.documentElement;

    root.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
    try {
        new Page(await readData());
    } catch (error) {
        byId("notes", HTMLElement).textContent = `This report cannot be shown: ${error}`;
        throw error;
    }

    // For tests and benchmarks: when all was drawn, in milliseconds since loading began.
    requestAnimationFrame(() => setTimeout(() => root.dataset.ready = performance.now().toFixed()));
}

main();
