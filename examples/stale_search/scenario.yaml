# Someone searches for one thing, and for another before the first answer has come.
id: stale-search
target:
  command: [python, app.py]
  isolated: true  # Each copy keeps its own state, so several may be replayed on at once.
reset:
  verify: {kind: json-array-empty, path: /api/search-history}
steps:
  - {id: open, kind: goto, path: /}
  - {id: preview, kind: click, selector: "#preview", dependsOn: [open]}
  - {id: type-alpha, kind: fill, selector: "#query", value: alpha, dependsOn: [open]}
  - {id: note, kind: fill, selector: "#note", value: For later, dependsOn: [open]}
  - {id: pause, kind: wait, ms: 50}
  - {id: slow, kind: delay, method: GET, urlIncludes: "/api/search?q=alpha", ms: 1200}
  - {id: search-alpha, kind: click, selector: "#search", dependsOn: [type-alpha]}
  - {id: gap, kind: wait, ms: 200}
  - {id: type-beta, kind: fill, selector: "#query", value: beta, dependsOn: [open]}
  - {id: search-beta, kind: click, selector: "#search", dependsOn: [type-beta]}
oracle:
  id: dom-text
  selector: "#results"
  expect: Results for beta
