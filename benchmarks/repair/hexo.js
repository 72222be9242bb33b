// Writes the pages of the Hexo site in the current folder to out/, without its slow style sheets.
const fs = require("fs/promises");
const net = require("net");
const path = require("path");
const Hexo = require(require.resolve("hexo", { paths: ["."] }));

// Some themes ask their makers' servers for a newer version. The build must contact nobody.
net.Socket.prototype.connect = function () {
  process.nextTick(() => this.destroy(new Error("the build is offline")));
  return this;
};

async function main() {
  const hexo = new Hexo(process.cwd(), {});
  await hexo.init();
  await hexo.load();
  for (const route of hexo.route.list().filter((each) => each.endsWith(".html"))) {
    const file = path.join("out", route);
    await fs.mkdir(path.dirname(file), { recursive: true });
    await fs.writeFile(file, hexo.route.get(route));
  }
}

main().then(() => process.exit(0));
