// The server renders the page; this fetches it again, swaps the parts that change, and sends the form.
const part = (page, id) => page.getElementById(id);

function showOutcome(text, tone) {
  const outcome = part(document, "outcome");
  Object.assign(outcome, { textContent: text, className: `notice ${tone}`, hidden: !text });
}

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return response.status === 401 ? "restarted" : "lost";
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // Neither an answer that is being typed nor text that is being selected is swept away.
  const asked = part(fresh, "prompt").dataset.request;
  if (asked !== part(document, "prompt").dataset.request) {
    part(document, "prompt").replaceWith(part(fresh, "prompt"));
    if (document.querySelector("#prompt form")) showOutcome("", "");
  }
  const [shown, run] = [part(document, "run"), part(fresh, "run")];
  if (getSelection().type !== "Range" && !shown.isEqualNode(run)) shown.replaceWith(run);
}

async function follow() {
  if (!document.hidden) {
    const trouble = await refresh().catch(() => "lost");
    for (const id of ["lost", "restarted"]) part(document, id).hidden = id !== trouble;
  }
  setTimeout(follow, 1000);
}

// Without leaving the page, so that what was typed is still there if it is not taken.
async function send(event) {
  const form = event.target;
  if (!form.closest("#prompt")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const fields = form.querySelector("fieldset");
  fields.disabled = true;
  const { taken, message } = await fetch(form.action, { method: "POST", body, headers: { Accept: "application/json" } })
    .then((response) => response.json())
    .catch(() => ({ message: "The server does not answer. What you typed is kept: send it again when the server is back." }));
  showOutcome(message, taken ? "ok" : "error");
  if (taken) form.remove();
  fields.disabled = false;
}

document.addEventListener("submit", send);
setTimeout(follow, 1000);
