// SPDX-License-Identifier: MIT
// The flame graph's tree, in which frames are merged by method. A box's children are found only
// when it is wide enough to draw, since all of an inverted tree would be as large as all stacks.
"use strict";

class Box {
    /**
     * @param {Box | null} parent
     * @param {number} method  -1 for the root
     */
    constructor(parent, method) {
        this.parent = parent;
        this.method = method;
        /** @type {number} */
        this.depth = parent ? parent.depth + 1 : 0;
        this.start = 0;
        this.weight = 0;
        this.self = 0; // the part of that which no child has
        this.other = 0; // its weight in the recording that does not give the widths
        this.style = 0; // with the most weight
        /** @type {number[]} weights by style */
        this.styles = [];
        /** @type {Box[] | null} */
        this.children = null;
        /** @type {number[]} as triples: the node that has the weight, a node, and an entry */
        this.frames = [];
    }

    /** The boxes from the root's child to this one. */
    path() {
        /** @type {Box[]} */
        const path = [];

        for (let box = /** @type {Box} */ (this); box.parent; box = box.parent)
            path.push(box);
        return path.reverse();
    }
}

class BoxTree {
    /**
     * @param {Data} data
     * @param {Weights} shown
     * @param {Weights | null} other
     * @param {boolean} inverted
     * @param {number} pivot  a method at which all stacks are to begin, or -1
     */
    constructor(data, shown, other, inverted, pivot) {
        const column = inverted && pivot < 0 ? "self" : "total";

        this.data = data;
        this.inverted = inverted;
        this.pivot = pivot;
        this.weights = shown[column];
        this.others = other && other[column];
        this.root = new Box(null, -1);
        this.root.weight = shown.sum;
        this.root.other = other ? other.sum : 0;
        this.root.frames = [0, 0, -1];
        /** @type {(Box | null)[]} the children so far of the box that is being opened */
        this.byMethod = data.methods.map(() => null);

        if (pivot >= 0) {
            const [box] = this.open(this.root);

            Object.assign(this.root, { self: 0, weight: box ? box.weight : 0,
                                       other: box ? box.other : 0 });
        }
    }

    /**
     * Adds a frame to the child of its method.
     * @param {Box} box
     * @param {Box[]} children
     * @param {number} origin
     * @param {number} node
     * @param {number} entry
     */
    add(box, children, origin, node, entry) {
        const weight = this.weights[origin];
        const other = this.others ? this.others[origin] : 0;

        if (weight === 0 && other === 0)
            return;

        const method = this.data.entries.method[entry];
        let child = this.byMethod[method];
        if (!child)
            children.push(child = this.byMethod[method] = new Box(box, method));
        child.weight += weight;
        child.other += other;
        child.frames.push(origin, node, entry);
    }

    /** @param {Box} box @param {Box[]} children */
    addCallees(box, children) {
        const { nodes: { site, end }, sites: { start } } = this.data;
        const { frames } = box;

        for (let i = 0; i < frames.length; i += 3) {
            const node = frames[i + 1];
            const next = frames[i + 2] + 1;

            if (next < start[site[node] + 1])
                this.add(box, children, node, node, next);
            else
                for (let child = node + 1; child < end[node]; child = end[child])
                    this.add(box, children, child, child, start[site[child]]);
        }
    }

    /** @param {Box} box @param {Box[]} children */
    addCallers(box, children) {
        const { nodes: { site, parent, count }, sites: { start } } = this.data;
        const { frames } = box;

        for (let node = 1; box === this.root && node < count; node++)
            this.add(box, children, node, node, start[site[node] + 1] - 1);
        for (let i = 0; i < frames.length; i += 3) {
            const node = frames[i + 1];
            const caller = parent[node];

            if (frames[i + 2] > start[site[node]])
                this.add(box, children, frames[i], node, frames[i + 2] - 1);
            else if (caller > 0)
                this.add(box, children, frames[i], caller, start[site[caller] + 1] - 1);
        }
    }

    /**
     * Of a recursive pivot only the outermost frame counts, so that no sample does twice.
     * @param {Box[]} children
     */
    addPivot(children) {
        const { nodes: { site, end, count }, sites: { start }, entries: { method } } = this.data;

        for (let node = 1, next; node < count; node = next) {
            next = node + 1;
            for (let entry = start[site[node]]; entry < start[site[node] + 1]; entry++)
                if (method[entry] === this.pivot) {
                    this.add(this.root, children, node, node, entry);
                    next = end[node];
                    break;
                }
        }
    }

    /** @param {Box} box */
    findStyles(box) {
        const { frames } = box;
        const styles = box.styles = this.data.styles.map(() => 0);

        for (let i = 0; box !== this.root && i < frames.length; i += 3)
            styles[this.data.entries.style[frames[i + 2]]] += this.weights[frames[i]];
        box.style = styles.indexOf(Math.max(...styles));
    }

    /**
     * Completes a box, and returns its children. Callees are in the order of their names, so that
     * they keep their places from one selection to the next; inverted, the widest come first.
     * @param {Box} box
     */
    open(box) {
        if (box.children)
            return box.children;

        const { methods } = this.data;
        /** @type {Box[]} */
        const children = [];

        if (box === this.root && this.pivot >= 0)
            this.addPivot(children);
        else if (this.inverted)
            this.addCallers(box, children);
        else
            this.addCallees(box, children);
        this.findStyles(box);
        box.frames = [];
        children.forEach(child => this.byMethod[child.method] = null);
        box.children = children.filter(child => child.weight > 0).sort((a, b) =>
            this.inverted && b.weight - a.weight ||
            (methods[a.method].name < methods[b.method].name ? -1 : 1));

        let { start } = box;
        for (const child of box.children) {
            child.start = start;
            start += child.weight;
        }
        box.self = box.start + box.weight - start;
        return box.children;
    }

    /**
     * The box with the methods of one of another tree, or the nearest ancestor that is here.
     * @param {Box} like
     */
    find(like) {
        let box = this.root;

        for (const { method } of like.path()) {
            const child = this.open(box).find(it => it.method === method);

            if (!child)
                break;
            box = child;
        }
        return box;
    }
}
