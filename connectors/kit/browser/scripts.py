"""The JavaScript that is run inside a page."""

# A copy of the page with open shadow roots in place, and without the text of scripts.
SNAPSHOT = """mark => {
  if (document.readyState == "loading") return null;
  const inert = document.implementation.createHTMLDocument();
  const copy = (node, isShown) => {
    const made = inert.importNode(node, false);
    if (node.nodeType != Node.ELEMENT_NODE || ["script", "style"].includes(node.localName))
      return made;
    const style = isShown && node != document.head && getComputedStyle(node);
    isShown = style && style.display != "none" && style.visibility != "hidden";
    if (style && !isShown) made.setAttribute(mark, "");
    for (const child of [...node.shadowRoot?.childNodes ?? [], ...node.childNodes])
      if (child.nodeType != Node.COMMENT_NODE) made.append(copy(child, isShown));
    return made;
  };
  return [location.href, copy(document.documentElement, true).outerHTML];
}"""
FETCH = """async ([url, options, milliseconds]) => {
  try {
    const reply = await fetch(url, {...options, signal: AbortSignal.timeout(milliseconds)});
    return [reply.url, await reply.text(), reply.status, Object.fromEntries(reply.headers)];
  } catch { return null; }
}"""
