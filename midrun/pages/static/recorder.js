// A voice note from the microphone: one press starts it, the next sends it, and Escape drops it.
"use strict";

(() => {
  const button = document.getElementById("record");
  let recorder;
  let isStarting = false;

  async function start() {
    if (!navigator.mediaDevices) return live.complain("A browser offers the microphone only over HTTPS, or on localhost.");
    const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
    const startedAt = Date.now();
    const clock = setInterval(() => show(Date.now() - startedAt), 250);
    recorder = new MediaRecorder(microphone);
    recorder.ondataavailable = ({ data }) => {
      const suffix = data.type.includes("mp4") ? "m4a" : data.type.includes("ogg") ? "ogg" : "webm";
      if (data.size) composer.send("", new File([data], `voice-note.${suffix}`, { type: data.type }));
    };
    recorder.onstop = () => {
      for (const track of microphone.getTracks()) track.stop();
      clearInterval(clock);
      recorder = undefined;
      show(null);
    };
    recorder.start();
    show(0);
  }

  function show(milliseconds) {
    const isOn = milliseconds !== null;
    button.setAttribute("aria-pressed", isOn);
    button.title = isOn ? "Stop and send (Escape drops it)" : button.getAttribute("aria-label");
    button.lastElementChild.textContent = isOn ? new Date(milliseconds).toISOString().slice(14, 19) : "";
  }

  button.addEventListener("click", async () => {
    if (recorder) return recorder.stop();
    if (isStarting) return; // The browser is still asking for permission.
    isStarting = true;
    await start().catch((error) => live.complain(`The microphone is not available: ${error.message}`));
    isStarting = false;
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape" || !recorder) return;
    recorder.ondataavailable = null;
    recorder.stop();
  });
})();
