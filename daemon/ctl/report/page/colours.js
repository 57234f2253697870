// SPDX-License-Identifier: MIT
// The colours of what is drawn, in the light or the dark theme of page.css.
"use strict";

/** @param {number} from @param {number} to @param {number} part */
function mixColours(from, to, part) {
    const channel = (/** @type {number} */ shift) =>
        Math.round((from >> shift & 255) * (1 - part) + (to >> shift & 255) * part);

    return `rgb(${channel(16)}, ${channel(8)}, ${channel(0)})`;
}

class Colours {
    /** @param {Style[]} styles */
    constructor(styles) {
        const theme = getComputedStyle(document.documentElement);
        const css = (/** @type {string} */ name) => theme.getPropertyValue(name).trim();
        const rgb = (/** @type {string} */ name) => parseInt(css(name).slice(1), 16);
        const toned = (/** @type {number} */ part) =>
            styles.map(style => mixColours(style.colour, rgb("--paper"), part));

        this.paper = css("--paper");
        this.narrow = css("--narrow");
        this.ink = css("--ink");
        this.muted = css("--muted");
        this.rule = css("--rule");
        this.accent = css("--accent");
        this.match = css("--match");
        this.label = css("--label");
        this.styles = toned(Number(css("--tone")));
        this.faded = toned(0.72);
        this.same = rgb("--same");
        this.more = rgb("--more");
        this.less = rgb("--less");
    }

    /** @param {number} change  from -1 to 1 */
    ofChange(change) {
        return mixColours(this.same, change > 0 ? this.more : this.less,
                          change && 0.2 + 0.8 * Math.abs(change));
    }
}
