// SPDX-License-Identifier: MIT
// The flame graph, with its root at the top. The canvas has only the rows that are scrolled to.
"use strict";

const ROW_HEIGHT = 18;
const NARROWEST_BOX = 0.5;

class FlameGraph {
    /**
     * @param {Page} page
     * @param {BoxTree} tree
     */
    constructor(page, tree) {
        this.page = page;
        this.tree = tree;
        this.zoomed = tree.root;
        this.current = tree.root;
        /** @type {Box[][]} */
        this.rows = [];
        this.scroller = byId("graph", HTMLElement);
        this.canvas = byId("flames", HTMLCanvasElement);
        this.width = this.scroller.clientWidth;

        const { canvas, scroller } = this;
        new ResizeObserver(() => this.layOut()).observe(scroller);
        scroller.addEventListener("scroll", () => this.draw());
        scroller.addEventListener("keydown", event => this.onKey(event));
        canvas.addEventListener("mouseleave", hideTip);
        canvas.addEventListener("mousemove", event => this.onMove(event));
        canvas.addEventListener("click", event => this.select(this.boxAt(event)));
        canvas.addEventListener("dblclick", event => this.zoom(this.boxAt(event)));
    }

    /** @param {BoxTree} tree */
    show(tree) {
        const alike = tree.inverted === this.tree.inverted && tree.pivot === this.tree.pivot;

        this.tree = tree;
        this.zoomed = alike ? tree.find(this.zoomed) : tree.root;
        this.current = alike ? tree.find(this.current) : tree.root;
        if (!alike)
            this.scroller.scrollTop = 0;
        this.layOut();
    }

    /**
     * Its left and right edges in pixels. The callers of the zoomed box are cut to the canvas.
     * @param {Box} box
     */
    edges(box) {
        const scale = this.width / (this.zoomed.weight || 1);
        const left = (box.start - this.zoomed.start) * scale;

        return [Math.max(left, 0), Math.min(left + box.weight * scale, this.width)];
    }

    layOut() {
        this.width = this.scroller.clientWidth;

        const least = this.zoomed.weight * NARROWEST_BOX / this.width;
        this.rows = [this.tree.root, ...this.zoomed.path()].map(box => [box]);
        for (let row = [this.zoomed]; row.length > 0;) {
            row = row.flatMap(box => this.tree.open(box)).filter(box => box.weight >= least);
            this.rows.push(row);
        }
        byId("extent", HTMLElement).style.height = `${this.rows.length * ROW_HEIGHT}px`;
        byId("unzoom", HTMLButtonElement).disabled = this.zoomed === this.tree.root;
        this.canvas.style.height = `${this.scroller.clientHeight}px`;
        this.draw();
    }

    draw() {
        const context = beginDrawing(this.canvas, 12);
        const { scrollTop, clientHeight } = this.scroller;
        const { colours } = this.page;

        hideTip();
        context.translate(0, -Math.round(scrollTop));
        for (const row of this.rows.slice(Math.floor(scrollTop / ROW_HEIGHT),
                                          Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT)))
            row.forEach(box => this.drawBox(context, box));

        const [left, right] = this.edges(this.current);
        if (this.tree.root.weight === 0) {
            context.fillStyle = colours.muted;
            context.fillText("No sample is in this selection.", 8, ROW_HEIGHT);
        } else if (right > left && (this.current.parent || this.scroller.matches(":focus"))) {
            context.strokeStyle = colours.ink;
            context.lineWidth = 2;
            context.strokeRect(left + 1, this.current.depth * ROW_HEIGHT + 1,
                               Math.max(right - left - 3, 1), ROW_HEIGHT - 3);
        }
    }

    /** @param {CanvasRenderingContext2D} context @param {Box} box */
    drawBox(context, box) {
        const { colours, search, methodView } = this.page;
        const [left, right] = this.edges(box);
        const [width, top] = [right - left, box.depth * ROW_HEIGHT];
        const found = search !== null && search.methods[box.method];
        const faded = !found && (search !== null || box.depth < this.zoomed.depth);

        // It shows where callees are too narrow to be drawn over it.
        context.fillStyle = colours.narrow;
        if (box.depth >= this.zoomed.depth)
            context.fillRect(left, top + ROW_HEIGHT, width * (1 - box.self / box.weight) - 1,
                             ROW_HEIGHT - 1);

        context.globalAlpha = faded ? 0.35 : 1;
        context.fillStyle = this.page.colourOf(box);
        context.fillRect(left, top, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
        context.globalAlpha = 1;
        if (found) {
            context.fillStyle = colours.match;
            context.fillRect(left, top + (width > 6 ? ROW_HEIGHT - 4 : 0),
                             Math.max(width - 1, 1.5), width > 6 ? 3 : ROW_HEIGHT - 1);
        }
        if (methodView && methodView.method === box.method) {
            context.strokeStyle = colours.ink;
            context.strokeRect(left + 0.5, top + 0.5, Math.max(width - 2, 0.1), ROW_HEIGHT - 2);
        }
        if (width > 26) {
            context.fillStyle = faded ? colours.ink : colours.label;
            context.fillText(this.fit(context, this.page.nameOf(box), width - 8), left + 4,
                             top + ROW_HEIGHT / 2);
        }
    }

    /**
     * @param {CanvasRenderingContext2D} context
     * @param {string} name
     * @param {number} room
     */
    fit(context, name, room) {
        const measure = (/** @type {string} */ text) => context.measureText(text).width;

        if (measure(name) <= room)
            return name;

        const short = shortName(name);
        if (measure(short) <= room)
            return short;

        const last = short.replace(/^.*(\.|::)(?=[A-Za-z_<]\w{4})/, "");
        if (measure(last) <= room)
            return last;

        let length = Math.floor(last.length * room / measure(last));
        while (length > 0 && measure(`${last.slice(0, length)}…`) > room)
            length--;
        return length > 1 ? `${last.slice(0, length)}…` : "";
    }

    /** @param {MouseEvent} event */
    boxAt({ offsetX, offsetY }) {
        const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] || [];

        return row.find(box => {
            const [left, right] = this.edges(box);

            return left <= offsetX && offsetX < right;
        });
    }

    /** @param {MouseEvent} event */
    onMove(event) {
        const box = this.boxAt(event);

        this.canvas.style.cursor = box ? "pointer" : "";
        if (box)
            showTip(event, this.page.describe(box));
        else
            hideTip();
    }

    /** @param {Box | undefined | null} box */
    select(box) {
        if (!box)
            return;

        const { scroller } = this;
        const top = box.depth * ROW_HEIGHT;

        this.current = box;
        this.tree.open(box);
        scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top),
                                      top + ROW_HEIGHT - scroller.clientHeight);
        this.page.onSelect(box);
        this.draw();
    }

    /** @param {Box | undefined} box */
    zoom(box) {
        if (!box)
            return;
        this.zoomed = box;
        this.layOut();
        this.scroller.scrollTop = (box.depth - 3) * ROW_HEIGHT;
    }

    /**
     * Selects the next of the drawn boxes that the search has found, from the widest on.
     * @param {number} step
     */
    selectMatch(step) {
        const { search } = this.page;
        const found = this.rows.flat().filter(box => search && search.methods[box.method])
            .sort((a, b) => b.weight - a.weight);
        const at = found.indexOf(this.current);
        const next = found[at < 0 ? 0 : (at + step + found.length) % found.length];

        if (next)
            this.scroller.scrollTop = next.depth * ROW_HEIGHT - this.scroller.clientHeight / 2;
        this.select(next);
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const { current, rows } = this;
        const row = rows[current.depth] || [];
        const callees = (rows[current.depth + 1] || []).filter(box => box.parent === current);
        /** @type {Record<string, () => void>} */
        const actions = {
            ArrowUp: () => this.select(current.parent),
            ArrowDown: () => this.select(callees.sort((a, b) => b.weight - a.weight)[0]),
            ArrowLeft: () => this.select(row.filter(box => box.start < current.start).pop()),
            ArrowRight: () => this.select(row.find(box => box.start > current.start)),
            Home: () => this.select(this.zoomed),
            Enter: () => this.zoom(current),
            Backspace: () => this.zoom(this.zoomed.parent || undefined),
            Escape: () => this.zoomed === this.tree.root && this.tree.pivot >= 0
                ? this.page.setPivot(-1, false) : this.zoom(this.tree.root),
        };

        if (event.key in actions && !event.altKey && !event.metaKey) {
            actions[event.key]();
            event.preventDefault();
        }
    }
}
