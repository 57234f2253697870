// SPDX-License-Identifier: MIT
// Making elements. A string only ever becomes a text node, so no name can be taken for markup.
"use strict";

/** @typedef {Node | string} Content */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
function byId(id, type) {
    const element = document.getElementById(id);

    if (!(element instanceof type))
        throw new Error(`the page lacks #${id}`);
    return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Content[]} content
 */
function make(tag, classes, ...content) {
    const element = document.createElement(tag);

    if (classes)
        element.className = classes;
    element.append(...content);
    return element;
}

/**
 * @param {string} classes
 * @param {() => void} act
 * @param {Content[]} content
 */
function button(classes, act, ...content) {
    const element = make("button", classes, ...content);

    element.addEventListener("click", act);
    return element;
}

/**
 * @param {string} label
 * @param {Content[]} numbers  the headings of the first columns, which hold numbers
 * @param {Content[]} others
 * @param {HTMLElement[]} rows
 */
function table(label, numbers, others, rows) {
    const head = make("tr", "", ...numbers.map(it => make("th", "number", it)),
                      ...others.map(it => make("th", "", it)));
    const body = make("tbody", "");
    const element = make("table", "", make("thead", "", head), body);

    rows.forEach(row => body.append(row));
    element.setAttribute("aria-label", label);
    return element;
}

/**
 * A cell with a bar behind its text.
 * @param {string} text
 * @param {number} fraction
 * @param {string} classes
 */
function barCell(text, fraction, classes) {
    const cell = make("td", `number bar ${classes}`, text);

    cell.style.setProperty("--fill", `${100 * fraction}%`);
    return cell;
}

/** @param {string} colour */
function swatch(colour) {
    const element = make("i", "swatch");

    element.style.background = colour;
    return element;
}

/**
 * Makes a table one stop for Tab, with the arrow keys among its rows' buttons.
 * @param {HTMLTableElement} element
 */
function steerByArrows(element) {
    const buttons = [...element.tBodies[0].querySelectorAll("button")];
    const first = buttons.find(it => it.getAttribute("aria-pressed") === "true") || buttons[0];

    buttons.forEach(it => it.tabIndex = it === first ? 0 : -1);
    element.tBodies[0].addEventListener("keydown", event => {
        const at = buttons.findIndex(it => it === event.target);
        const next = buttons[at + (event.key === "ArrowDown" ? 1 : -1)];

        if (next && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
            [buttons[at].tabIndex, next.tabIndex] = [-1, 0];
            next.focus();
            event.preventDefault();
        }
    });
    return element;
}

/**
 * Clears a canvas, and gives it as many pixels as the screen has there.
 * @param {HTMLCanvasElement} canvas
 * @param {number} fontSize
 */
function beginDrawing(canvas, fontSize) {
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);

    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `${fontSize}px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    return context;
}

/**
 * @param {MouseEvent} event
 * @param {Content[]} content
 */
function showTip(event, content) {
    const tip = byId("tip", HTMLElement);
    const { clientX: x, clientY: y } = event;

    tip.replaceChildren(...content);
    tip.hidden = false;

    const below = y + 18 + tip.offsetHeight < innerHeight;
    const left = Math.max(4, Math.min(x + 12, innerWidth - tip.offsetWidth - 20));
    tip.style.transform = `translate(${left}px, ${below ? y + 18 : y - 10 - tip.offsetHeight}px)`;
}

function hideTip() {
    byId("tip", HTMLElement).hidden = true;
}
