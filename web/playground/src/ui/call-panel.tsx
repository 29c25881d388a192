// The form of a call.
import type { JSX } from 'preact';
import { DEVICE_NAMES } from '../protocol.js';
import { usesCamera } from '../state/attachments.js';
import { busy, call, callFault, live, result } from '../state/calls.js';
import { describeDevice, device, deviceNotice, devices, wantedDevice } from '../state/devices.js';
import { chooseFunction, functionName, iterations, iterationsText, MAX_ITERATIONS } from '../state/form.js';
import { functionNotice, reopen } from '../state/opening.js';
import { ready } from '../state/program.js';
import { ArgumentsBox } from './arguments-box.js';
import { Choice, Fault, Icon, Notice } from './controls.js';
import { Inputs } from './inputs.js';
import { tab } from './tabs.js';

function FunctionChooser(): JSX.Element {
  const functions = ready.value?.functions;
  const names = functions?.map(({ name }) => name) ?? [functionName.value];
  return (
    <label class="field wide">
      Function
      <select
        disabled={!functions}
        value={functionName.value}
        onChange={({ currentTarget }) => {
          const chosen = functions?.[currentTarget.selectedIndex];
          functionNotice.value = undefined;
          if (chosen) chooseFunction(chosen);
        }}
      >
        {names.map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}

function DeviceChooser(): JSX.Element {
  const options = Object.entries(DEVICE_NAMES).map(([value, text]) => ({
    value,
    text,
    disabled: !devices.value.some(({ id, fault }) => id === value && !fault),
  }));
  const faults = devices.value.flatMap(({ fault }) => fault ?? []);
  return (
    <div class="field">
      Device
      <Choice
        label="Device"
        options={options}
        value={devices.value.length > 0 ? device.value : undefined}
        onChoose={(id) => {
          wantedDevice.value = id;
          reopen();
        }}
      />
      <Notice>{[...faults, deviceNotice.value].filter(Boolean).join('\n')}</Notice>
      <span class="hint">{describeDevice(device.value)}</span>
    </div>
  );
}

function submit(event: Event): void {
  event.preventDefault();
  if (!ready.value) return;
  tab.value = 'Results';
  void call().then(() => {
    // In one column, the results are below the form.
    const panel = document.getElementById('panel');
    if (result.value && panel && panel.getBoundingClientRect().top > 0.6 * innerHeight)
      panel.parentElement?.scrollIntoView();
  });
}

/** A call cannot be interrupted, but its worker can be replaced. */
function stop(): void {
  if (live.value && usesCamera.value) live.value = false;
  else reopen();
}

export function CallPanel(): JSX.Element {
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) submit(event);
  };
  const isCountBad = iterations.value === undefined;
  return (
    <form class="card" aria-label="Call" onSubmit={submit} onKeyDown={onKeyDown}>
      <h2>Call</h2>
      <div class="row">
        <FunctionChooser />
        <label class="field narrow">
          Iterations
          <input
            inputMode="numeric"
            aria-invalid={isCountBad}
            value={iterationsText.value}
            onInput={({ currentTarget }) => (iterationsText.value = currentTarget.value)}
          />
        </label>
      </div>
      <Fault>{functionNotice.value}</Fault>
      <Fault>{isCountBad && `Iterations must be a whole number from 1 to ${String(MAX_ITERATIONS)}.`}</Fault>
      <ArgumentsBox />
      <Inputs />
      <DeviceChooser />
      <div class="row">
        <button class="primary" disabled={!ready.value} aria-busy={!!busy.value} title="Ctrl+Enter">
          <Icon name="play" />
          Call function
        </button>
        {busy.value && (
          <button type="button" class="late" onClick={stop}>
            Stop
          </button>
        )}
      </div>
      <Fault>{callFault.value}</Fault>
    </form>
  );
}
