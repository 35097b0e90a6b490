// What asks for the operator: a count in the rail and the tab's title, and for something new a sound and a notification.
"use strict";

(() => {
  const button = document.getElementById("alerts");
  const badge = document.getElementById("calls");
  const title = document.title;
  const isMuted = () => localStorage.getItem("midrun muted") === "yes";
  const mustAsk = () => window.Notification?.permission === "default";
  let heardAt;

  function chime() {
    const audio = new AudioContext();
    const tone = new OscillatorNode(audio, { frequency: 660 });
    const volume = new GainNode(audio, { gain: 0.15 });
    tone.frequency.setValueAtTime(880, audio.currentTime + 0.12);
    volume.gain.setTargetAtTime(0, audio.currentTime + 0.15, 0.08);
    tone.connect(volume).connect(audio.destination);
    tone.start();
    setTimeout(() => audio.close(), 1000);
  }

  function notify({ session_id: number, title, text }) {
    const shown = new Notification(title, { body: text.slice(0, 200), tag: `midrun ${number}` });
    shown.onclick = () => {
      focus();
      location.assign(`${live.root}/conversations/${number}`);
    };
  }

  function showButton() {
    button.lastElementChild.textContent = isMuted() ? "Muted" : mustAsk() ? "Notify me" : "Alerts on";
    button.setAttribute("aria-pressed", !isMuted());
  }

  document.addEventListener("calls", ({ detail: { count, latest, isOwn } }) => {
    document.title = count ? `(${count}) ${title}` : title;
    Object.assign(badge, { textContent: count > 99 ? "99+" : count, hidden: !count });
    const isNew = latest?.at > heardAt; // What a page finds when it opens is no news.
    heardAt = Math.max(heardAt ?? 0, latest?.at ?? 0);
    if (!isNew || !isOwn || isMuted()) return;
    const isOpen = document.getElementById("thread")?.dataset.conversation === String(latest.session_id);
    const isAway = document.hidden || !document.hasFocus();
    if (isAway || !isOpen) chime();
    try {
      if (isAway && window.Notification?.permission === "granted") notify(latest);
    } catch {} // Android gives notifications only to a service worker.
  });

  button.addEventListener("click", async () => {
    if (mustAsk() && !isMuted()) await Notification.requestPermission();
    else localStorage.setItem("midrun muted", isMuted() ? "no" : "yes");
    if (!isMuted()) chime();
    showButton();
  });
  showButton();
})();
