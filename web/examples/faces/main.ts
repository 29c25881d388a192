// Shows the chosen photo, with a box around each face.
import { findFaces } from './faces';

const [input] = document.querySelectorAll('input');
const [status] = document.querySelectorAll('p');
const [picture] = document.querySelectorAll('svg');

function shape(name: string, attributes: object): SVGElement {
  const element = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  return element;
}

async function show(file: File): Promise<void> {
  const photo = new Image();
  photo.src = URL.createObjectURL(file);
  await photo.decode();
  const faces = await findFaces(photo);
  const { src: href, width, height } = photo;
  picture.setAttribute('viewBox', [0, 0, width, height].join(' '));
  picture.replaceChildren(shape('image', { href, width, height }), ...faces.map((face) => shape('rect', face)));
  status.textContent = `Faces found: ${String(faces.length)}.`;
}

input.addEventListener('change', () => {
  const file = input.files?.item(0);
  if (!file) return;
  status.textContent = 'Looking…';
  picture.replaceChildren();
  show(file).catch((error: unknown) => (status.textContent = String(error)));
});
