// "Check this device", and its report.
import type { JSX } from 'preact';
import { checking, hasFailures, hasPassed, report, runCheck, summary } from '../state/check.js';
import { CopyButton, Icon } from './controls.js';

export const Check = (): JSX.Element => (
  <>
    <div class="stack">
      <h3>Does Weft work on your GPU?</h3>
      <p class="hint">
        This runs a sample of Weft’s kernels on WebGPU and WebGL2, compares each with a plain reference, and times a
        matrix product. Nothing is uploaded. The report names your browser and GPU, so that you can paste it into a bug
        report.
      </p>
    </div>
    <div class="row">
      <button type="button" class="primary" disabled={!!checking.value} onClick={() => void runCheck()}>
        <Icon name="play" />
        Run the check
      </button>
      {checking.value && (
        <button type="button" onClick={() => checking.value?.abort()}>
          Stop the check
        </button>
      )}
      {checking.value && <progress aria-label="Checking" />}
    </div>
    {report.value && (
      <>
        <p class={`message ${hasFailures.value ? 'fault' : hasPassed.value ? 'success' : 'notice'}`} role="status">
          {summary.value}
        </p>
        <figure class="shader report">
          <figcaption class="row spread">
            Report
            <CopyButton text={report.value} label="Copy the report" />
          </figcaption>
          <pre tabIndex={0}>{report.value}</pre>
        </figure>
      </>
    )}
  </>
);
