id: faults
target: {command: [python, app.py]}
steps:
  - {id: timers, kind: stretchTimers, ms: 20}
  - {id: animations, kind: slowAnimations, ms: 20}
  - {id: messages, kind: delayMessages, direction: in, ms: 20}
  - {id: open, kind: goto, path: /}
  - {id: email, kind: fill, selector: "#email", value: a@example.com}
  - {id: slow, kind: delayRequest, method: POST, urlIncludes: /api/records, ms: 2000}
  - {id: submit, kind: click, selector: "#submit"}
  - {id: gap, kind: wait, ms: 800}
  - {id: submit-again, kind: click, selector: "#submit"}
oracle:
  id: record-count
  request: {method: GET, path: /api/records}
  match: {field: email, value: a@example.com}
  expect: 1
