// Lays the person in each frame of a video over a blurred copy of that frame. The mask never leaves the GPU.
// The model is Selfie Segmentation, from Google's MediaPipe (Apache License 2.0).
import modelUrl from '@mediapipe/selfie_segmentation/selfie_segmentation.tflite?url';
import { load, Tensor, type Device } from 'weft';

const [camera] = document.querySelectorAll('button');
const [input] = document.querySelectorAll('input');
const [status] = document.querySelectorAll('p');
const [background, person] = document.querySelectorAll('canvas');
const video = Object.assign(document.createElement('video'), { loop: true, muted: true, playsInline: true });
const mask = new OffscreenCanvas(256, 256);
const device = (new URLSearchParams(location.search).get('device') ?? 'auto') as Device;

/** Draws the frame, or as much of it as the stencil covers. */
function draw(canvas: HTMLCanvasElement, frame: ImageBitmap, stencil?: OffscreenCanvas): void {
  const { width, height } = frame;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext('2d') as CanvasRenderingContext2D;
  context.globalCompositeOperation = 'copy';
  context.drawImage(frame, 0, 0);
  context.globalCompositeOperation = 'destination-in';
  if (stencil) context.drawImage(stencil, 0, 0, width, height);
}

async function blurEachFrame(): Promise<never> {
  const model = await load(modelUrl, { device });
  status.textContent = `The model is on ${model.device}.`;
  for (;;) {
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    if (video.readyState < video.HAVE_CURRENT_DATA) continue;
    // The video moves on while the model runs, and the mask must fit what is drawn.
    const frame = await createImageBitmap(video);
    using image = Tensor.fromImage(frame, { shape: [1, 256, 256, 3] });
    await model.run([image], { outputs: [], into: { activation_10: mask } });
    draw(background, frame);
    draw(person, frame, mask);
    frame.close();
  }
}

function play(source: MediaStream | File): Promise<void> {
  if (video.srcObject instanceof MediaStream) for (const track of video.srcObject.getTracks()) track.stop();
  video.srcObject = source instanceof File ? null : source;
  if (source instanceof File) video.src = URL.createObjectURL(source);
  return video.play();
}

function report(error: unknown): void {
  status.textContent = String(error);
}

camera.addEventListener('click', () => {
  navigator.mediaDevices.getUserMedia({ video: true }).then(play).catch(report);
});
input.addEventListener('change', () => {
  const file = input.files?.item(0);
  if (file) play(file).catch(report);
});
blurEachFrame().catch(report);
