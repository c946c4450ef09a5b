import { LiveView } from "./live.js";

new LiveView(document.getElementById("wall"), { token: location.hash.slice(1) });
addEventListener("hashchange", () => location.reload());

// The browser releases the wake lock whenever the page is hidden.
const requestWakeLock = () => navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", requestWakeLock);
requestWakeLock();
