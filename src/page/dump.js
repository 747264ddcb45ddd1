// Draws a dump.

const live = data.holders.live;
const heading = `${data.program}: ${data.refusal ? "out of memory" : "live memory"}`;
document.title = byId("name").textContent = heading;
byId("about").textContent = `Process ${data.process}, ${new Date(data.timeMs).toString().replace(/ \(.*/, "")}`;
byId("figures").append(figure("Live", size(live), counted(data.blocks, "block")),
                       figure("Mapped", size(data.mapped), "taken from the driver"),
                       figure("Limit", data.limit ? size(data.limit) : "none", data.limit ? "" : "besides the device"));

replaceBody("holders", ...hasTags || !live ? describeHolders(data.holders) :
    [html("p", {}, "No block has a label or a stack. Set option stacks=on, or use labels.")]);
byId("refusal").hidden = !data.refusal;
replaceBody("refusal", html("p", {}, data.refusal));

replaceBody("threads", shareTable(["Allocated by"], data.threads, live, ({id}) => [id ? `thread ${id}` : "not recorded"]));
const sizes = data.sizeBlocks.map((blocks, power) => ({power, blocks, bytes: data.sizeBytes[power]}));
replaceBody("sizes", shareTable(["Blocks of"], sizes.filter(({blocks}) => blocks).sort((a, b) => b.bytes - a.bytes), live,
                                ({power}) => [`${power ? `over ${size(2 ** power / 2, 0)}, ` : ""}up to ${size(2 ** power, 0)}`]));

byId("notes").append(...[data.sampleBytes > 1 && samplingNote(),
                         `Live bytes are the sizes asked for. Written by forebay ${data.version}.`]
    .filter(Boolean).map(note => html("p", {}, note)));
