const button = document.querySelector("button.more");
let pages = 0;

async function loadMore() {
  button.disabled = true;
  const reply = await fetch(`/app/?content=1&page=${++pages}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.querySelector(".cards").append(...page.querySelectorAll(".product"));
  button.disabled = false;
  if (!page.querySelector("a[rel=next]")) button.remove();
}

button.addEventListener("click", loadMore);
loadMore();
