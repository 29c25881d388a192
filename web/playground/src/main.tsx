// Starts the page from its URL.
import { render } from 'preact';
import { openLink } from './state/opening.js';
import { App } from './ui/app.js';

openLink();
render(<App />, document.body.appendChild(document.createElement('div')));
