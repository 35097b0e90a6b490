// A voice note from the microphone, with its length and loudness shown while it is recorded.

/** Returns `stop`, whose argument says whether to keep the note. `tick` is called ten times a second. */
async function record(display, tick, done) {
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const recorder = new MediaRecorder(microphone, { audioBitsPerSecond: 48000 });
  const sound = new AudioContext();
  const meter = sound.createAnalyser();
  const samples = new Float32Array(2048);
  const [time, wave] = [h("span", { role: "timer" }, clock(0)), h("span.wave")];
  const startedAt = Date.now();
  let isKept = true;

  const stop = (keep) => {
    isKept = keep;
    recorder.stop();
  };
  const timer = setInterval(() => {
    const seconds = (Date.now() - startedAt) / 1000;
    const bar = h("i");
    meter.getFloatTimeDomainData(samples);
    bar.style.height = `${3 + 21 * Math.sqrt(Math.max(0, ...samples))}px`;
    wave.prepend(bar);
    wave.children[150]?.remove();
    time.textContent = clock(seconds);
    seconds < 600 ? tick() : stop(true);
  }, 100);
  recorder.ondataavailable = ({ data }) => {
    clearInterval(timer);
    for (const track of microphone.getTracks()) track.stop();
    sound.close();
    const suffix = /mp4/.test(data.type) ? "m4a" : /ogg/.test(data.type) ? "ogg" : "webm";
    done(isKept && data.size && new File([data], `voice-note.${suffix}`, { type: data.type }));
  };
  sound.createMediaStreamSource(microphone).connect(meter);
  display.replaceChildren(time, wave);
  recorder.start();
  return stop;
}
