// Runs inside a page, for dom.py. It leaves the page's own tree as it is.
([operation, ...parameters]) => {
  const CLICKABLE = "a, button, input, summary, [role=button]";
  const EDITABLE = "input:not([type=hidden]), textarea, select, [contenteditable]";
  const CONTAINS = /:contains\(\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^)]*?))\s*\)/g;
  const DISABLED_CLASS = /(^|\s)(?![^\s]*not-)([\w-]*[-_])?disabled(\s|$)/i;
  // Parsed again, these would close the `p` or the link that their host is in.
  const MISPLACED = "p :is(div, p, ul, ol, dl, h1, h2, h3, h4, h5, h6, section, article), a a";

  const elements = [...document.querySelectorAll("*")];
  const hasShadows = elements.some((each) => each.shadowRoot);

  // Returns a copy in which each open shadow root is ordinary content of its host. With
  // `fillsSlots`, a host's children move into their slots, as they do on the screen.
  function copyTree(fillsSlots, closedHosts = new Set()) {
    const root = document.implementation.createHTMLDocument("");
    const copies = new Map();
    const add = (node, parent) => {
      if (copies.has(node) || (node.localName === "style" && node.parentNode.host)) return;
      const copy = parent.appendChild(root.importNode(node, node.localName === "template"));
      copies.set(node, copy);
      const assigned = node.assignedNodes?.() ?? [];
      const own = assigned.length ? assigned : node.childNodes;
      const shadow = (!closedHosts.has(node) && node.shadowRoot?.childNodes) || [];
      for (const child of fillsSlots ? [...shadow, ...own] : [...own, ...shadow]) add(child, copy);
    };
    root.documentElement.remove();
    if (document.documentElement) add(document.documentElement, root);
    const originals = new Map([...copies].map(([node, copy]) => [copy, node]));
    return { root, copies, original: (copy) => originals.get(copy) };
  }

  // Returns the hosts whose shadow content would only take a field's first match away from the
  // page's own markup, as the `h1` of a cookie banner would.
  function hostsInTheWay({ root, original }, queries) {
    const outerHost = (node) => {
      const host = node?.getRootNode().host;
      return host && (outerHost(host) ?? host);
    };
    const [inTheWay, needed] = [new Set(), new Set()];
    for (const query of queries) {
      const boxes = new Set(query.first_in ? search(root, { css: query.first_in }) : []);
      const boxOf = (node) => (!node || boxes.has(node) ? node : boxOf(node.parentNode));
      const earlier = new Map(); // By box: the hosts that have matched, or null once the page has.
      for (const match of search(root, query).map((each) => each.ownerElement ?? each)) {
        const [host, box] = [outerHost(original(match)), boxOf(match)];
        if (!earlier.has(box)) earlier.set(box, new Set());
        if (host) earlier.get(box)?.add(host);
        else needed.add(original(match));
        if (host || !query.first_in) continue;
        for (const each of earlier.get(box) ?? []) inTheWay.add(each);
        earlier.set(box, null);
      }
      for (const hosts of earlier.values()) for (const each of hosts ?? []) needed.add(each);
    }
    return new Set([...inTheWay].filter((host) => !needed.has(host)));
  }

  // Returns the tree that selectors see. Slots stay empty if filling them would cost one of the
  // queries a match, as it does `my-card > h2`.
  function view(queries, mustCopy = false) {
    const needsCopy = mustCopy || hasShadows || queries.some(({ css }) => css?.match(CONTAINS));
    if (!needsCopy) return { root: document, original: (node) => node };
    const open = copyTree(true);
    const closedHosts = hasShadows ? hostsInTheWay(open, queries) : new Set();
    const filled = closedHosts.size ? copyTree(true, closedHosts) : open;
    const losesMatch = (query) => {
      const found = new Set(search(filled.root, query));
      const lost = (node) => filled.copies.has(node) && !found.has(filled.copies.get(node));
      return search(document, query).some(lost);
    };
    return hasShadows && queries.some(losesMatch) ? copyTree(false, closedHosts) : filled;
  }

  function search(root, { css, xpath }) {
    const marked = [];
    // CSS has no :contains(), so an attribute stands in for it. Only a copy may be marked.
    const mark = (whole, double, single, bare, offset) => {
      const text = (double ?? single ?? bare).replace(/\\(.)/g, "$1");
      const name = `data-contains-${offset}`;
      for (const each of root === document ? [] : root.querySelectorAll("*")) {
        if (each.textContent.includes(text)) marked.push([each, name]), each.setAttribute(name, "");
      }
      return `[${name}]`;
    };
    try {
      if (css) return [...root.querySelectorAll(css.replace(CONTAINS, mark).split("::")[0])];
      const found = root.evaluate(xpath, root, null, 7, null);
      return Array.from({ length: found.snapshotLength }, (_, i) => found.snapshotItem(i));
    } catch {
      return [];
    } finally {
      for (const [each, name] of marked) each.removeAttribute(name);
    }
  }

  const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;

  // A selector may name a control, or something that holds just one.
  function controlIn(node, kinds) {
    const inner = node.matches(kinds) ? [] : node.querySelectorAll(kinds);
    return inner.length === 1 ? inner[0] : node;
  }

  function isShown(node) {
    const hasNoBox = getComputedStyle(node).display === "contents";
    return (hasNoBox ? parentOf(node) : node).checkVisibility({ visibilityProperty: true });
  }

  function isEnabled(node) {
    const parent = parentOf(node);
    return ![node, parent, parent && parentOf(parent)].some(
      (each) =>
        each?.matches(":disabled, [disabled]:not([disabled=false]), [aria-disabled=true]") ||
        DISABLED_CLASS.test(each?.getAttribute("class") ?? ""),
    );
  }

  const isUsable = (node) => isShown(node) && isEnabled(node);

  const operations = {
    inspect(expected, queries) {
      const { root } = view(queries);
      const found = expected.map((each) =>
        each.queries
          .flatMap((query) => search(root, query))
          .filter((node) => !each.needs_text || node.textContent.trim() || node.children?.length),
      );
      const matches = found.flat();
      let digest = 0;
      for (const node of matches.length ? matches : [root.body]) {
        const text = `${node?.textContent} ${node?.getAttribute?.("href")}`;
        for (let i = 0; i < text.length; i++) digest = (digest * 31 + text.charCodeAt(i)) | 0;
      }
      const size = root === document ? elements.length : root.querySelectorAll("*").length;
      return [document.readyState !== "loading", size, found.map((each) => each.length), digest];
    },

    // Returns the first match that a person could use for the action, or else the reason.
    target(css, action, value) {
      const { root, original } = view([{ css }]);
      const found = search(root, { css });
      if (!found.length) return "nothing on the page matches it";
      if (action === "wait") return original(found[0]);
      const kinds = action === "click" ? CLICKABLE : EDITABLE;
      const controls = found.map((each) => original(controlIn(each, kinds)));
      // A styled list often stands in front of a hidden `select`.
      const control =
        controls.find(isUsable) ?? (action === "select" ? controls.find(isEnabled) : null);
      if (!control) return "what it matches is hidden or disabled";
      if (action !== "select") return control;
      if (!control.options) return `it matches a <${control.localName}>, which is no <select>`;
      const options = [...control.options];
      if (options.some((each) => [each.value, each.label].includes(value))) return control;
      return `it has no such option, only: ${options.map((each) => each.label).join(", ")}`;
    },

    leadsOn(css) {
      const { root, original } = view([{ css }]);
      const controls = search(root, { css }).map((each) => original(controlIn(each, CLICKABLE)));
      return controls.some((each) => each.localName === "link" || isUsable(each));
    },

    // Sends the events to the element itself, so that a banner in front of it does not get them.
    click(node) {
      const options = { bubbles: true, cancelable: true, composed: true, pointerType: "mouse" };
      node.focus?.();
      for (const name of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
        node.dispatchEvent(new PointerEvent(name, { ...options, view: window }));
      }
    },

    // Scrolls up first, so that a script that observes the end of the list sees it appear again.
    async scroll(css) {
      const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
      const { root, original } = view([{ css }]);
      const last = original(search(root, { css }).pop());
      const boxes = [document.scrollingElement];
      for (let box = last; box; box = parentOf(box)) boxes.push(box);
      for (const top of [0, 1e9]) {
        for (const box of boxes) box?.scrollTo({ top, behavior: "instant" });
        await frame();
      }
      last?.scrollIntoView({ block: "center", behavior: "instant" });
      document.dispatchEvent(new Event("scroll", { bubbles: true }));
      await frame();
    },

    // Only the browser knows that a style sheet hides a Next button, so the markup is told.
    html(queries, nextCss, mostCharacters) {
      const { root, original } = view(nextCss ? [...queries, { css: nextCss }] : queries, !!nextCss);
      for (const each of nextCss ? search(root, { css: nextCss }) : []) {
        const control = controlIn(each, CLICKABLE);
        if (!isUsable(original(control))) each.setAttribute("aria-disabled", "true");
      }
      for (const each of hasShadows ? root.querySelectorAll(MISPLACED) : []) {
        let top = each;
        while (top.parentElement && !original(top.parentElement)?.shadowRoot) {
          top = top.parentElement;
        }
        if (top.parentElement?.closest("p, a") && top.localName !== "object") {
          const fence = root.createElement("object"); // The parser does not look past it.
          top.replaceWith(fence);
          fence.append(top);
        }
      }
      // A copy runs no scripts, so it would write the markup in a `noscript` as escaped text.
      for (const each of root === document ? [] : root.querySelectorAll("noscript")) {
        if (!each.children.length) each.innerHTML = each.textContent;
      }
      const html = root.documentElement?.outerHTML ?? "";
      return html.length > mostCharacters ? null : (html.toWellFormed?.() ?? html);
    },
  };
  return operations[operation](...parameters);
}
