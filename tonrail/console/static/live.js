// Refreshes the parts of a page that are marked `data-live`. Every page works without this.
const INTERVAL_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 5000;

// Shows the notice and the label that belong to `state`: live, paused, stale or signed-out.
function setState(state) {
  document.documentElement.dataset.state = state;
}

function hasSelection() {
  const selection = getSelection();
  const parts = [...document.querySelectorAll("[data-live]")];
  return !selection.isCollapsed && parts.some((part) => selection.containsNode(part, true));
}

function isSameNode(current, fresh) {
  return current.nodeName === fresh.nodeName && current.id === fresh.id && current.href === fresh.href;
}

// Updates `current` in place, so that it keeps its focus, scroll position and typed text.
function patchNode(current, fresh) {
  if (current.isEqualNode(fresh)) return;
  if (current.nodeType !== Node.ELEMENT_NODE) {
    current.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...current.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) current.setAttribute(name, fresh.getAttribute(name));
    else current.removeAttribute(name);
  }
  const remaining = [...current.childNodes];
  for (const child of [...fresh.childNodes]) {
    const candidates = child.id ? remaining : remaining.slice(0, 1);
    const index = candidates.findIndex((node) => isSameNode(node, child));
    if (index < 0) {
      current.insertBefore(child, remaining[0] ?? null);
    } else {
      remaining.splice(0, index).forEach((node) => node.remove());
      patchNode(remaining.shift(), child);
    }
  }
  remaining.forEach((node) => node.remove());
}

async function refreshPage() {
  const response = await fetch(location.href, {
    headers: { "X-Refresh": "1" },
    signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
  });
  if (response.redirected) return "signed-out";
  if (!response.ok) return "stale";
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (hasSelection()) return "paused"; // A change would lose what the user is about to copy.
  for (const part of document.querySelectorAll("[data-live]")) patchNode(part, fresh.getElementById(part.id));
  return "live";
}

async function refreshRepeatedly() {
  if (!document.querySelector("main [data-live]")) return setState("");
  setState(document.hidden ? "" : await refreshPage().catch(() => "stale"));
  setTimeout(refreshRepeatedly, INTERVAL_MILLISECONDS);
}

if (document.querySelector("main [data-live]")) {
  setState("live");
  setTimeout(refreshRepeatedly, INTERVAL_MILLISECONDS);
}
