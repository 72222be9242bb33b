const next = document.querySelector("button.next");
let query;

function card(product) {
  const element = document.createElement("product-card");
  const root = element.attachShadow({ mode: "open" });
  root.innerHTML = '<h2></h2><p class="price"></p><small class="sku"></small>';
  root.querySelector("h2").textContent = product.title;
  root.querySelector(".price").textContent = `€${product.price.amount.toFixed(2)}`;
  root.querySelector(".sku").textContent = product.sku;
  return element;
}

async function show(page) {
  query.page = page;
  const found = await (await fetch(`/api/products?${new URLSearchParams(query)}`)).json();
  document.querySelector(".cards").replaceChildren(...found.products.map(card));
  next.hidden = !found.next;
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const value = (id) => document.getElementById(id).value;
  query = { department: value("department"), limit: value("limit") };
  show(1);
});
next.addEventListener("click", () => show(query.page + 1));
