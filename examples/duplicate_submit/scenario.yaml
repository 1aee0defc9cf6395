# Someone submits the form, sees nothing happen, and submits it again.
id: duplicate-submit
target:
  command: [python, app.py]
  isolated: true  # Each copy keeps its own state, so several may be replayed on at once.
steps:
  - {id: open, kind: goto, path: /}
  - {id: preview, kind: click, selector: "#preview", dependsOn: [open]}
  - {id: email, kind: fill, selector: "#email", value: a@example.com, dependsOn: [open]}
  - {id: note, kind: fill, selector: "#note", value: Please call back, dependsOn: [open]}
  - {id: pause, kind: wait, ms: 100}
  - {id: slow, kind: delay, method: POST, urlIncludes: /api/records, ms: 2000}
  - {id: submit, kind: click, selector: "#submit", dependsOn: [email]}
  - {id: gap, kind: wait, ms: 800}
  - {id: submit-again, kind: click, selector: "#submit", dependsOn: [email]}
oracle:
  id: record-count
  request: {method: GET, path: /api/records}
  match: {field: email, value: a@example.com}
  expect: 1
