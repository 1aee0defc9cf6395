// A new frame's or popup's blank document hands its window on to the first real one, with our listeners.
const mark = Symbol.for(BINDING);
if (!window[mark]) {
  Object.defineProperty(window, mark, { value: watchTheDocument });
  watchThePage();
  watchNavigation();
  watchHovering();
  watchInput();
}
window[mark](IS_NEW);
