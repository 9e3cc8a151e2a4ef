// Puts a chat button on another site's page. The chat is in a frame, which loads when it is first opened.
// Styles are set as properties, so the site's Content-Security-Policy need not allow inline styles.
(() => {
  const page = document.currentScript.src.replace(/\/embed\.js.*/, "");
  const label = document.currentScript.dataset.label ?? "Chat";
  const make = (tag, style, properties) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.style.cssText = `position:fixed;z-index:2147483000;border:0;box-shadow:0 4px 24px #0005;${style}`;
    return made;
  };
  const button = make(
    "button",
    "right:12px;bottom:12px;height:44px;padding:0 22px;border-radius:22px;background:#4338ca;color:#fff;" +
      "font:600 16px system-ui,sans-serif;cursor:pointer",
    { type: "button", textContent: label, ariaExpanded: false },
  );
  const frame = make("iframe", "color-scheme:light dark;background:Canvas", { title: label, hidden: true });
  const phone = matchMedia("(max-width: 480px), (max-height: 480px)");

  const fit = () =>
    Object.assign(
      frame.style,
      phone.matches
        ? { inset: "0 0 auto", width: "100%", height: "calc(100% - 68px)", borderRadius: "0" }
        : { inset: "auto 12px 68px auto", width: "400px", height: "min(640px, 100% - 80px)", borderRadius: "14px" },
    );
  const toggle = (isOpen) => {
    if (!frame.src) frame.src = `${page}#widget`;
    frame.hidden = !isOpen;
    Object.assign(button, { ariaExpanded: isOpen, textContent: isOpen ? "Close" : label });
    (isOpen ? frame : button).focus();
  };
  button.onclick = () => toggle(frame.hidden);
  addEventListener("message", ({ source, data }) => {
    if (source === frame.contentWindow && data === "dagwright:close") toggle(false);
  });
  phone.onchange = fit;
  fit();

  // The shadow root keeps the site's own styles out.
  const host = document.createElement("div");
  host.attachShadow({ mode: "open" }).append(frame, button);
  if (document.body) document.body.append(host);
  else addEventListener("DOMContentLoaded", () => document.body.append(host));
})();
