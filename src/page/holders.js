// Who holds the memory at one moment, as a table and a flame graph. A tag is [label, stack], both numbers.

const hasTags = Object.keys(data.labels).length + Object.keys(data.stacks).length > 2;
const FIRST_ROWS = 8;
const FLAME_ROW_PX = 20;

// A stack has a line for each frame, the outermost first. Each begins with a mark, which is a star for the site's.
const framesOf = ([, stack]) => !stack ? [] : data.stacks[stack].split("\n").map(line =>
    ({name: line.replace(/^[*-]/, ""), kind: line[0] === "-" ? "frame" : "site"}));
const siteOf = tag => framesOf(tag).filter(({kind}) => kind === "site").map(({name}) => name).reverse().join(" in ");
const describeTag = tag => [siteOf(tag), data.labels[tag[0]]].filter(Boolean).join(" · ");

const samplingNote = () =>
    `A stack was taken for each block of ${size(data.sampleBytes, 0)} or more, and once for about that many bytes ` +
    `of smaller ones. Figures with ≈ are estimated from those samples.`;

// Shows the first rows, and the others on request. What the rows leave out makes one more.
function shareTable(headings, holders, live, namesOf) {
    const about = holder => holder.estimate ? "≈ " : "";
    const box = html("div", {});
    const draw = shown => {
        const rows = shown.map(holder => [...namesOf(holder), about(holder) + size(holder.bytes),
                                          about(holder) + count(holder.blocks), share(holder.bytes, live)]);
        const rest = shown.reduce((left, holder) => left - holder.bytes, live);
        const more = html("button", {}, "Show more");
        more.onclick = () => draw(holders);
        if (rest > 0) {
            const name = html("span", {class: "soft"}, "all others", ...shown.length < holders.length ? [more] : []);
            rows.push([name, ...headings.slice(1).fill(""), size(rest), "", share(rest, live)]);
        }
        box.replaceChildren(table([...headings, "Live", "Blocks", "Share"], rows, headings.length));
    };
    draw(holders.slice(0, FIRST_ROWS));
    return box;
}

function flameTree(holders) {
    const root = {name: "all", kind: "frame", bytes: holders.live, children: new Map()};
    for (const {tag, bytes} of holders.stacks) {
        const names = tag[0] ? data.labels[tag[0]].split("/").map(name => ({name, kind: "label"})) : [];
        let node = root;
        for (const {name, kind} of [...names, ...framesOf(tag)]) {
            if (!node.children.has(kind + name))
                node.children.set(kind + name, {name, kind, bytes: 0, parent: node, children: new Map()});
            node = node.children.get(kind + name);
            node.bytes += bytes;
        }
    }
    return root;
}

// Callers are above what they call. A click widens a frame to the whole graph.
function flameGraph(holders) {
    const box = html("div", {class: "flame", role: "group", "aria-label": "Flame graph of the live bytes"});
    const draw = focus => {
        const bars = [];
        let rows = 0;
        const place = (node, row, left, width) => {
            const bar = html("button", {
                class: node.kind + (width < 1.5 ? " narrow" : ""), title: `${node.name}: ${size(node.bytes)}`,
                style: `top:${row * FLAME_ROW_PX}px;left:${left}%;width:${width}%`}, width < 1.5 ? "" : node.name);
            bar.onclick = () => draw(node);
            bars.push(bar);
            rows = Math.max(rows, row + 1);
        };
        const descend = (node, row, left) => {
            place(node, row, left, 100 * node.bytes / focus.bytes);
            for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
                if (child.bytes * 500 >= focus.bytes)
                    descend(child, row + 1, left);
                left += 100 * child.bytes / focus.bytes;
            }
        };
        const above = [];
        for (let node = focus.parent; node; node = node.parent)
            above.unshift(node);
        above.forEach((node, row) => place(node, row, 0, 100));
        descend(focus, above.length, 0);
        box.replaceChildren(html("div", {style: `height:${rows * FLAME_ROW_PX}px`}, ...bars));
    };
    draw(flameTree(holders));
    return box;
}

function describeHolders(holders) {
    if (!holders.live)
        return [html("p", {}, "Nothing was live.")];
    const labelled = holders.labels.some(({tag}) => tag[0]);
    const sampled = holders.sites.some(({tag}) => tag[1]);
    const absent = text => html("span", {class: "soft"}, text);
    const label = ({tag}) => tag[0] ? data.labels[tag[0]] : absent("no label");
    const site = ({tag}) => tag[1] ? html("code", {}, siteOf(tag)) : absent("not sampled");
    const marked = (name, {grows}) => html("span", {}, name, ...grows ? [html("span", {class: "tag"}, "only grows")] : []);
    const columns = sampled ? [["Allocated by", site], ...labelled ? [["Label", label]] : []] : [["Label", label]];
    const namesOf = holder => columns.map(([, name], i) => i ? name(holder) : marked(name(holder), holder));
    return [shareTable(columns.map(([heading]) => heading), holders.sites, holders.live, namesOf),
            flameGraph(holders),
            ...labelled && sampled ? [shareTable(["Label"], holders.labels, holders.live, holder => [label(holder)])] : []];
}
