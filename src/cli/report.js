// Draws the report of a log.

const COLOURS = ["#3b7bc4", "#f08c34", "#3fa372", "#9a6bc4", "#e0bb3a", "#45b5c4", "#d9709f", "#8d6e56",
                 "#93bbe8", "#f7c08c", "#97d4b0", "#c9b0e3", "#a3a632", "#24707a", "#eeb3cd", "#c4a992",
                 "#98a1ad"];
const STREAM_NAMES = {"0x1": "legacy", "0x2": "per-thread", "0xfffffffffffffff0": "free on origin",
                      "0xfffffffffffffff1": "ready now / all"};
const view = {grouping: data.threadCount > 1 ? "threads" : "streams", axis: data.durationNs ? "ns" : "step",
              measure: "sizeCounts"};

// ---- Elements and words ----

const svg = (tag, attributes, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const duration = ns => scaled(ns, ["ns", "µs", "ms", "s"], 1000, 0);
const streamName = place => STREAM_NAMES[place.stream] ?? place.stream;
const when = sample => `line ${count(sample.line)}` + (data.durationNs ? ` (${duration(sample.ns)})` : "");

function groupName(grouping, group) {
    if (group.members > 1)
        return `${count(group.members)} other ${grouping}`;
    if (grouping === "threads")
        return `thread ${group.thread}`;
    return group.stream === "0x2" ? `per-thread of ${group.thread}` : streamName(group);
}

const key = (colour, ...text) => html("span", {}, html("i", {style: `background:${colour}`}), ...text);

// One bar, split among parts: [name, value, colour].
function shares(parts, format) {
    const present = parts.filter(([, value]) => value > 0);
    const total = present.reduce((sum, [, value]) => sum + value, 0);
    const piece = ([, value, colour]) => html("span", {style: `width:${100 * value / total}%;background:${colour}`});
    const label = ([name, value, colour]) => key(colour, `${name}: ${format(value)}`);
    return [html("div", {class: "shares"}, ...present.map(piece)),
            html("div", {class: "legend"}, ...present.map(label))];
}

function choices(id, setting, labels) {
    byId(id).replaceChildren(...Object.entries(labels).map(([value, label]) => {
        const button = html("button", {"aria-pressed": view[setting] === value, id: `show-${value}`}, label);
        button.onclick = () => {
            view[setting] = value;
            drawViews();
            byId(button.id).focus();
        };
        return button;
    }));
}

// ---- Charts ----

function decimalStep(range, most) {
    const power = 10 ** Math.floor(Math.log10(Math.max(1, range / most)));
    return [1, 2, 5, 10].map(times => times * power).find(step => range / step <= most);
}

const binaryStep = (range, most) => 2 ** Math.max(0, Math.ceil(Math.log2(range / most)));

// An empty chart as wide as its holder, with its vertical scale.
function chart(holder, height, highest, inBytes, description) {
    const width = Math.max(240, holder.clientWidth);
    const [left, right, top, bottom] = [64, width - 22, 18, height - 22];
    const ceiling = Math.max(1, highest) * 1.04;
    const y = value => bottom - (bottom - top) * value / ceiling;
    const node = svg("svg", {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description});
    const grid = svg("g", {});
    const step = (inBytes ? binaryStep : decimalStep)(ceiling, height / 42);
    for (let value = 0; value <= ceiling; value += step) {
        grid.append(svg("line", {class: "grid", x1: left, x2: right, y1: y(value), y2: y(value)}),
                    svg("text", {x: left - 6, y: y(value) + 4, "text-anchor": "end"},
                        inBytes ? size(value, 0) : count(value)));
    }
    const label = (x, level, text) => node.append(svg("text", {x, y: level, "text-anchor": "middle"}, text));
    return {node, grid, left, right, top, bottom, y, label};
}

// Each column shows its highest sample. One with no sample shows what the last one left.
function columnSamples(end) {
    const samples = [...data.samples, data.peak.sample].sort((a, b) => a.step - b.step);
    const columnOf = sample => Math.min(data.columns - 1, Math.floor(sample[view.axis] / end * data.columns));
    let last = {line: 0, ns: 0, live: 0, mapped: 0, overflow: 0, threads: [], streams: []};
    let next = 0;
    return Array.from({length: data.columns}, (_, column) => {
        let highest = null;
        for (; next < samples.length && columnOf(samples[next]) <= column; next++) {
            last = {...samples[next], mapped: Math.max(samples[next].live, samples[next].mapped || last.mapped)};
            if (!highest || last.live >= highest.live)
                highest = last;
        }
        return highest ?? last;
    });
}

function drawTimeline() {
    const end = view.axis === "ns" ? data.durationNs : Math.max(1, data.steps);
    const limit = data.limit <= 2 * data.peakMapped ? data.limit : 0;
    const {node, grid, left, right, top, bottom, y, label} =
        chart(byId("timeline"), 300, Math.max(data.peakMapped, limit), true, "Live and mapped bytes over the log");
    const x = part => left + (right - left) * part;
    const columns = columnSamples(end);
    const outline = values => `M${left},${y(values[0])}` +
        values.map((value, i) => `V${y(value).toFixed(1)}H${x((i + 1) / data.columns).toFixed(1)}`).join("");
    const area = values => `${outline(values)}V${bottom}H${left}Z`;
    const upright = (kind, at) => svg("line", {class: kind, x1: at, x2: at, y1: top - 3, y2: bottom});

    const mapped = columns.map(sample => sample.mapped);
    const groups = data[view.grouping];
    node.append(svg("path", {class: "mapped", d: area(mapped)}), grid);
    for (let i = groups.length - 1; i >= 0; i--) {
        const stacked = sample => sample[view.grouping].slice(0, i + 1).reduce((sum, bytes) => sum + bytes, 0);
        node.append(svg("path", {class: "live", fill: COLOURS[i], d: area(columns.map(stacked))}));
    }
    node.append(svg("path", {class: "edge", d: outline(mapped)}));
    if (data.overflow.blocks)
        node.append(svg("path", {class: "overflow", d: outline(columns.map(sample => sample.overflow))}));
    if (limit)
        node.append(svg("line", {class: "limit", x1: left, x2: right, y1: y(limit), y2: y(limit)}));
    node.append(...data.refusals.map(refusal => upright("refusal", x(refusal.sample[view.axis] / end))));
    if (data.peak.blocks) {
        node.append(upright("mark", x(data.peak.sample[view.axis] / end)));
        label(x(data.peak.sample[view.axis] / end), top - 7, "peak");
    }
    for (let at = 0, step = decimalStep(end, (right - left) / 90); at <= end; at += step)
        label(x(at / end), bottom + 16, view.axis === "ns" && at ? duration(at) : count(at));

    node.onpointermove = event => {
        const part = (event.clientX - node.getBoundingClientRect().left - left) / (right - left);
        const sample = columns[Math.floor(part * data.columns)];
        if (sample?.line)
            byId("readout").textContent = `At ${when(sample)}: ${size(sample.live)} live, ${size(sample.mapped)} mapped` +
                (sample.overflow ? `, ${size(sample.overflow)} overflowed` : "");
    };
    const keys = [key("var(--mapped);outline:1px solid var(--edge)", "mapped"),
                  ...groups.map((group, i) => key(COLOURS[i], groupName(view.grouping, group)))];
    if (data.overflow.blocks)
        keys.push(key("var(--ink);height:2px", "overflowed to the host"));
    if (data.refusalCount || limit)
        keys.push(key("var(--bad);width:2px", limit ? "refusal; the limit is dashed" : "refusal"));
    byId("timeline").replaceChildren(node, html("div", {class: "legend"}, ...keys));
}

function drawSizes() {
    const first = Math.max(0, data.sizeCounts.findIndex(value => value > 0));
    const values = data.sizeCounts.map((_, i) => data[view.measure][i] ?? 0).slice(first);
    const {node, grid, left, right, bottom, y, label} =
        chart(byId("sizes"), 190, Math.max(0, ...values), view.measure === "sizeBytes", "Allocations by size");
    const width = (right - left) / Math.max(8, values.length);
    node.append(grid);
    values.forEach((value, i) => {
        const power = first + i;
        const height = value ? Math.max(1, bottom - y(value)) : 0;
        const about = `Up to ${size(2 ** power, 0)}: ${counted(data.sizeCounts[power], "allocation")}, ` +
            size(data.sizeBytes[power] ?? 0);
        node.append(svg("rect", {class: "bar", x: left + i * width + 1, width: width - 2, y: bottom - height, height},
                        svg("title", {}, about)));
        if (i % Math.ceil(58 / width) === 0)
            label(left + (i + 0.5) * width, bottom + 16, size(2 ** power, 0));
    });
    byId("sizes").replaceChildren(
        node, html("div", {class: "legend"}, "Each bar holds the sizes up to a power of two."));
}

// ---- Sections ----

function describeMoment(moment) {
    const parts = data[view.grouping].map(
        (group, i) => [groupName(view.grouping, group), moment.sample[view.grouping][i] ?? 0, COLOURS[i]]);
    const blocks = moment.largest.map(block => [...hasTags ? [describeTag(block.tag)] : [], size(block.bytes),
                                                block.thread, streamName(block), count(block.line)]);
    const headings = [...hasTags ? ["Allocated by"] : [], "Largest blocks", "Thread", "Stream", "Line of the log"];
    return [html("p", {}, `${size(moment.sample.live)} in ${counted(moment.blocks, "block")}, at ${when(moment.sample)}.`),
            ...shares(parts, size), table(headings, blocks, +hasTags)];
}

// The first refusal of the log's own is what a user has come to explain.
function drawHolders() {
    const refusal = data.refusals.find(moment => moment.logged);
    const moment = refusal ?? data.peak;
    byId("holders").hidden = !hasTags;
    replaceBody("holders", html("p", {class: "soft"}, `At ${refusal ? "the first refusal" : "the peak"}, ${when(moment.sample)}.`),
                ...describeHolders(moment.holders));
    byId("peak-holders").hidden = !hasTags || !refusal;
    if (refusal)
        replaceBody("peak-holders", ...describeHolders(data.peak.holders));
}

function drawRefusals() {
    const wasOpen = [...byId("refusals").querySelectorAll("details")].map(details => details.open);
    const list = data.refusals.map((refusal, i) => html(
        "details", wasOpen[i] ?? (i === 0 && !(hasTags && refusal.logged)) ? {open: ""} : {},
        html("summary", {}, `Line ${count(refusal.asked.line)}: ${size(refusal.asked.bytes)} was refused ` +
             `${refusal.logged ? "in the log" : "in the replay"}, on thread ${refusal.asked.thread}, ` +
             `with ${size(refusal.sample.live)} live`),
        ...describeMoment(refusal)));
    // Two hundred flame graphs would be slow to draw at once.
    for (const [i, details] of hasTags ? list.entries() : []) {
        const draw = () => details.firstElementChild.after(...describeHolders(data.refusals[i].holders));
        if (details.open)
            draw();
        else
            details.addEventListener("toggle", draw, {once: true});
    }
    if (data.refusalCount > list.length)
        list.push(html("p", {class: "soft"}, `These are the first ${list.length} of ${count(data.refusalCount)}.`));
    byId("refusals").hidden = !data.refusalCount;
    replaceBody("refusals", html("div", {class: "list"}, ...list));
}

function drawOverflow() {
    const {blocks, bytes, limit, first, peak, last} = data.overflow;
    byId("overflow").hidden = !blocks;
    replaceBody("overflow", html("p", {}, `${size(bytes)} in ${counted(blocks, "block")} went to host memory ` +
                                 `${limit ? "in the replay" : "in the log"}, from ${when(first)} to ${when(last)}. ` +
                                 `The most at once was ${size(peak.overflow)}, at ${when(peak)}.`));
}

function verdict() {
    if (!data.steps)
        return "The log has no calls.";
    if (data.perThreadCalls && data.legacyCalls)
        return "Per-thread default streams are on in only part of this program: some calls use the legacy stream.";
    if (data.perThreadCalls)
        return "Per-thread default streams are on: no call uses the legacy stream.";
    return data.legacyCalls ? "Per-thread default streams are off: default-stream calls use the legacy stream."
                            : "No call uses a default stream.";
}

function drawKinds() {
    const parts = [["per-thread", data.perThreadCalls, "#2a7f62"], ["legacy", data.legacyCalls, "#c9862b"],
                   ["explicit", data.explicitCalls, "#55649e"], ["no stream", data.streamlessCalls, "#98a1ad"]];
    replaceBody("kinds", html("p", {}, verdict()), ...shares(parts, calls => counted(calls, "call")));
}

function drawGroups(grouping) {
    replaceBody(grouping, table(["", "Allocations", "Frees", "Allocated", "Peak live"], data[grouping].map(
        (group, i) => [key(COLOURS[i], groupName(grouping, group)), count(group.allocations), count(group.frees),
                       size(group.allocated), size(group.peak)])));
}

function drawHeading() {
    const peak = data.peak.sample.live;
    const extent = `${counted(data.rows, "row")} from ${counted(data.threadCount, "thread")}` +
        (data.durationNs ? ` over ${duration(data.durationNs)}` : "");
    document.title = `${data.name}: forebay report`;
    byId("name").textContent = data.name;
    byId("about").textContent = data.title ? `${data.title} · ${extent}` : extent;
    byId("figures").append(
        figure("Peak live", size(peak), `${count(peak)} bytes`),
        figure("Peak mapped", size(data.peakMapped),
               peak ? `${(data.peakMapped / peak).toFixed(2)} times peak live` : ""),
        figure("Allocations", count(data.allocations), counted(data.foreignFrees, "foreign free")),
        figure("Refusals", count(data.refusalCount), data.limit ? `limit ${size(data.limit)}` : "replayed with no limit",
               data.refusalCount ? "bad" : ""),
        figure("Live at the end", size(data.samples.at(-1)?.live ?? 0), counted(data.blocksAtEnd, "block")));
}

function drawNotes() {
    const notes = [
        data.skippedLines && `Skipped: ${counted(data.skippedLines, "line")} of text other than rows.`,
        data.cutLine && `Line ${count(data.cutLine)} is cut off, and was left out.`,
        data.unmatchedFrees && `Left out: ${counted(data.unmatchedFrees, "free")} of blocks from before the log began.`,
        data.missingFrees && `Made up: ${counted(data.missingFrees, "free")} of pointers that were allocated twice.`,
        data.refusals.some(refusal => !refusal.logged) && "Blocks that the replay refused do not count as live.",
        !hasTags && "To see which code holds the memory, record the trace with option stacks=on, or use labels.",
        data.sampleBytes > 1 && samplingNote(),
        data.recordedOptions && `The log was recorded with ${data.recordedOptions}.`,
        `Live bytes are the sizes asked for, and count under the thread and stream that allocated them. Mapped ` +
        `bytes and foreign frees come from a replay by forebay ${data.version} on the simulated device` +
        (data.options ? `, with ${data.options}.` : data.followsLog ? ", with the log's options." : ".")];
    byId("notes").append(...notes.filter(Boolean).map(note => html("p", {}, note)));
}

// What depends on the buttons or on the window's width.
function drawViews() {
    choices("groupings", "grouping", {threads: "By thread", streams: "By stream"});
    choices("axes", "axis", data.durationNs ? {ns: "Time", step: "Calls"} : {step: "Calls"});
    choices("measures", "measure", {sizeCounts: "Allocations", sizeBytes: "Bytes"});
    drawRefusals();
    replaceBody("peak", ...(data.peak.sample.live ? describeMoment(data.peak) : ["Nothing was live."]));
    drawTimeline();
    drawSizes();
}

drawHeading();
drawHolders();
drawOverflow();
drawKinds();
drawGroups("threads");
drawGroups("streams");
drawNotes();
drawViews();
window.addEventListener("resize", drawViews);
