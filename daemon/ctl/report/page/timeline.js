// SPDX-License-Identifier: MIT
// Samples, compiles and live code over time, on which a range is selected.
"use strict";

/** @typedef {{samples: number[], compiles: number[], found: number, bytes: number}} Bin */

const SAMPLES_LANE = { top: 15, height: 50 };
const COMPILES_LANE = { top: 82, height: 30 };
const BIN_WIDTH = 4;

/**
 * The first of 1, 2, 5, 10 and so on that is not below `least`.
 * @param {number} least
 */
function roundStep(least) {
    const power = 10 ** Math.floor(Math.log10(least));

    return power * ([1, 2, 5].find(it => it * power >= least) || 10);
}

class Timeline {
    /** @param {Page} page */
    constructor(page) {
        const canvas = byId("timeline", HTMLCanvasElement);

        this.page = page;
        this.canvas = canvas;
        this.ticks = page.data.recordings[0].ticks;
        this.ticksPerBin = 1;
        /** @type {Bin[]} */
        this.bins = [];
        /** @type {[number, number] | null} the ticks at which a drag began, and is now */
        this.drag = null;

        new ResizeObserver(() => this.count()).observe(canvas);
        canvas.addEventListener("keydown", event => this.onKey(event));
        canvas.addEventListener("pointerleave", hideTip);
        canvas.addEventListener("pointermove", event => this.onMove(event));
        canvas.addEventListener("pointerup", () => this.endDrag(true));
        canvas.addEventListener("pointercancel", () => this.endDrag(false));
        canvas.addEventListener("pointerdown", event => {
            if (event.button === 0) {
                this.drag = [this.tickAt(event), this.tickAt(event)];
                canvas.setPointerCapture(event.pointerId);
            }
        });
    }

    count() {
        const { data, scope, search } = this.page;
        const { samples, nodes, styles } = data;
        const { kept } = data.recordings[0];

        // With a few samples to a bin, the bars would show the sampling and not the program.
        const most = Math.min(this.canvas.clientWidth / BIN_WIDTH, Math.max(kept / 16, 20));
        const step = this.ticksPerBin = Math.ceil(this.ticks / Math.max(most, 1));
        const bins = this.bins = Array.from({ length: Math.ceil(this.ticks / step) }, () =>
            ({ samples: styles.map(() => 0), compiles: styles.map(() => 0), found: 0, bytes: 0 }));

        for (let i = 0; i < samples.count; i++) {
            if (!scope.now.threads[samples.thread[i]])
                continue;

            const bin = bins[Math.floor(samples.tick[i] / step)];
            bin.samples[nodes.style[samples.node[i]]]++;
            bin.found += search ? search.nodes[samples.node[i]] : 0;
        }
        for (const change of data.changes.filter(it => scope.pid < 0 || it.pid === scope.pid)) {
            const bin = bins[Math.floor(Math.max(change.tick, 0) / step)];

            bin.compiles[change.style] += change.compiles;
            bin.bytes += change.bytes;
        }
        for (let i = 1; i < bins.length; i++)
            bins[i].bytes += bins[i - 1].bytes;
        this.draw();
    }

    /** @param {number} tick */
    x(tick) {
        return Math.round(Math.min(tick / this.ticks, 1) * this.canvas.clientWidth);
    }

    /** @param {PointerEvent} event */
    tickAt({ offsetX }) {
        return Math.round(Math.max(0, Math.min(offsetX / this.canvas.clientWidth, 1)) * this.ticks);
    }

    /**
     * @param {CanvasRenderingContext2D} context
     * @param {typeof SAMPLES_LANE} lane
     * @param {number[][]} bars  the parts of each bin
     * @param {string[]} colours  of those parts
     * @param {number} peak
     */
    drawBars(context, lane, bars, colours, peak) {
        bars.forEach((parts, i) => {
            const left = this.x(i * this.ticksPerBin);
            const width = this.x((i + 1) * this.ticksPerBin) - left;
            let y = lane.top + lane.height;

            for (const part of this.page.styleOrder.filter(it => parts[it] > 0)) {
                const height = parts[part] / (peak || 1) * lane.height;

                context.fillStyle = colours[part];
                context.fillRect(left, y -= height, width, height);
            }
        });
        context.fillStyle = this.page.colours.rule;
        context.fillRect(0, lane.top + lane.height, this.x(this.ticks), 1);
    }

    /** @param {CanvasRenderingContext2D} context @param {number} peak */
    drawBytes(context, peak) {
        const { top, height } = COMPILES_LANE;

        context.beginPath();
        this.bins.forEach(({ bytes }, i) => {
            const y = top + height * (1 - bytes / (peak || 1));

            context.lineTo(this.x(i * this.ticksPerBin), y);
            context.lineTo(this.x((i + 1) * this.ticksPerBin), y);
        });
        context.strokeStyle = this.page.colours.accent;
        context.lineWidth = 1.5;
        context.stroke();
    }

    /** @param {CanvasRenderingContext2D} context */
    drawAxis(context) {
        const { tickSeconds } = this.page.data;
        const width = this.canvas.clientWidth;
        const step = roundStep(this.ticks * tickSeconds * 70 / width);
        const top = COMPILES_LANE.top + COMPILES_LANE.height;

        for (let i = 0, x; (x = this.x(i * step / tickSeconds)) < width - 40; i++) {
            context.fillRect(x, top, 1, 12);
            context.fillText(`${Number((i * step).toPrecision(6))} s`, x + 4, top + 9);
        }
    }

    /** @param {CanvasRenderingContext2D} context */
    drawRange(context) {
        const { colours, scope: { filter } } = this.page;
        const ends = this.drag || [filter.from, filter.until];
        const [left, right] = [this.x(Math.min(...ends)), this.x(Math.max(...ends))];
        const { clientWidth: width, clientHeight: height } = this.canvas;

        if (left === 0 && right === width)
            return;
        context.fillStyle = colours.paper;
        context.globalAlpha = 0.65;
        context.fillRect(0, 0, left, height);
        context.fillRect(right, 0, width, height);
        context.globalAlpha = 1;
        context.strokeStyle = colours.accent;
        context.lineWidth = 2;
        context.strokeRect(left + 1, SAMPLES_LANE.top - 1, right - left - 2,
                           COMPILES_LANE.top + COMPILES_LANE.height - SAMPLES_LANE.top + 2);
    }

    draw() {
        const context = beginDrawing(this.canvas, 11);
        const { bins, page: { colours, search, data } } = this;
        const peak = (/** @type {(bin: Bin) => number} */ of) => Math.max(...bins.map(of));
        const samples = peak(bin => sumOf(bin.samples));
        const compiles = peak(bin => sumOf(bin.compiles));
        const bytes = peak(bin => bin.bytes);
        const each = `per ${formatDuration(this.ticksPerBin * data.tickSeconds)}`;

        this.drawBars(context, SAMPLES_LANE, bins.map(bin => bin.samples),
                      search ? colours.faded : colours.styles, samples);
        this.drawBars(context, SAMPLES_LANE, bins.map(bin => [bin.found]), [colours.match],
                      samples);

        // On a linear scale, the burst at the start would hide the few late ones that matter.
        const roots = bins.map(bin =>
            bin.compiles.map(count => count && count / Math.sqrt(sumOf(bin.compiles))));
        this.drawBars(context, COMPILES_LANE, roots, colours.styles, Math.sqrt(compiles));
        this.drawBytes(context, bytes);
        this.drawRange(context);

        context.fillStyle = colours.muted;
        this.drawAxis(context);
        context.fillText(`Samples, up to ${formatCount(samples)} ${each}`, 0, SAMPLES_LANE.top - 8);
        context.fillText(`Compiles, up to ${formatCount(compiles)} (√ scale)`, 0,
                         COMPILES_LANE.top - 8);
        context.fillStyle = colours.accent;
        context.textAlign = "right";
        context.fillText(`Live code, up to ${formatBytes(bytes)}`, this.canvas.clientWidth,
                         COMPILES_LANE.top - 8);
        this.canvas.textContent = counted(sumOf(bins.flatMap(bin => bin.compiles)), "compile") +
            `, and up to ${formatBytes(bytes)} of live code`;
    }

    /** @param {PointerEvent} event */
    onMove(event) {
        const { page } = this;
        const index = Math.floor(Math.min(this.tickAt(event), this.ticks - 1) / this.ticksPerBin);
        const { samples, compiles, bytes } = this.bins[index];
        const span = (/** @type {number[]} */ ...ends) => make(
            "b", "", `${page.seconds(Math.min(...ends))} to ${page.seconds(Math.max(...ends))} s`);

        if (this.drag) {
            this.drag[1] = this.tickAt(event);
            this.draw();
            showTip(event, [span(...this.drag)]);
            return;
        }
        showTip(event, [
            span(index * this.ticksPerBin, Math.min((index + 1) * this.ticksPerBin, this.ticks)),
            make("div", "", counted(sumOf(samples), "sample")), page.breakdown(samples),
            make("div", "", counted(sumOf(compiles), "compile")), page.breakdown(compiles),
            make("div", "", `${formatBytes(bytes)} of live code`),
        ]);
    }

    /**
     * A mere click selects everything.
     * @param {boolean} done
     */
    endDrag(done) {
        const { drag } = this;

        this.drag = null;
        if (!drag || !done)
            this.draw();
        else if (Math.abs(this.x(drag[0]) - this.x(drag[1])) < 3)
            this.page.setRange(0, Infinity);
        else
            this.page.setRange(Math.min(...drag), Math.max(...drag));
    }

    /** @param {KeyboardEvent} event */
    onKey(event) {
        const { from, until: end } = this.page.scope.filter;
        const until = Math.min(end, this.ticks);
        const sign = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
        const step = sign * Math.ceil(this.ticks / 20);

        if (event.key === "Escape")
            this.page.setRange(0, Infinity);
        else if (sign === 0 || event.altKey || event.metaKey)
            return;
        else if (event.shiftKey)
            this.page.setRange(from, until + step > from ? until + step : until);
        else
            this.page.setRange(from + step < until ? from + step : from, until);
        event.preventDefault();
    }
}
