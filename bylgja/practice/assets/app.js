const address = new URL(location);
address.searchParams.set("content", "1");
fetch(address)
  .then((reply) => reply.text())
  .then((content) => (document.querySelector("main").innerHTML = content));
