// Streamlit calls this again whenever the data or the theme changes, with the same parent.
const mounted = new WeakMap();

export default function mount({ parentElement, data, setStateValue }) {
  if (!mounted.has(parentElement)) {
    const host = parentElement.appendChild(document.createElement("div"));
    const entry = { host };
    entry.view = import(`${location.origin}/assets/${data.module}.js`).then((module) =>
      module.create(host, (value) => entry.send("sent", value)),
    );
    entry.view.catch(() => {
      host.textContent = "This part of the page could not be loaded. Reload the page.";
    });
    mounted.set(parentElement, entry);
  }
  const entry = mounted.get(parentElement);
  entry.send = setStateValue;
  if (entry.json !== data.json) {
    entry.json = data.json;
    entry.view.then((view) => view.update(JSON.parse(data.json)));
  }
  // A call that was overtaken by the next is cleaned up too, so see first that the host has gone.
  return () =>
    setTimeout(() => {
      if (!entry.host.isConnected) entry.view.then((view) => view.destroy());
    });
}
