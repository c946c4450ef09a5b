// `detail` is the click count. Assigning the handler once keeps reruns from adding listeners.
window.discardRepeatedClick ??= (event) => {
  if (event.detail > 1 && event.target.closest('[class*="st-key-action-button-"]')) {
    event.preventDefault();
    event.stopPropagation();
  }
};
document.addEventListener("click", window.discardRepeatedClick, { capture: true });
