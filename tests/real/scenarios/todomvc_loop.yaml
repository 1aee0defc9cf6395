# The journey of todomvc_loop/test_journey.py. All of the app's state is in the browser.
id: weekly-chores
reset: none
steps:
  - {id: open, kind: goto, path: /}
  - {kind: fill, selector: "#new-todo", value: buy milk}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {kind: fill, selector: "#new-todo", value: walk the dog}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {kind: fill, selector: "#new-todo", value: pay rent}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {kind: fill, selector: "#new-todo", value: call mum}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {kind: fill, selector: "#new-todo", value: book dentist}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {kind: fill, selector: "#new-todo", value: water plants}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {kind: dblclick, selector: "#todo-list li:has-text('call mum') label"}
  - {kind: fill, selector: li.editing .edit, value: call dad}
  - {kind: press, key: Enter}
  - {kind: dblclick, selector: "#todo-list li:has-text('pay rent') label"}
  - {kind: fill, selector: li.editing .edit, value: never mind}
  - {kind: press, key: Escape}
  - {kind: hover, selector: "#todo-list li:has-text('water plants')"}
  - {kind: click, selector: "#todo-list li:has-text('water plants') .destroy"}
  - {kind: check, selector: "#toggle-all"}
  - {kind: uncheck, selector: "#toggle-all"}
  - {kind: click, selector: "#todo-list li:has-text('buy milk') .toggle"}
  - {kind: click, selector: "#todo-list li:has-text('walk the dog') .toggle"}
  - {kind: reload}
  - {kind: click, selector: "role=link[name='Completed']"}
  - {kind: click, selector: "role=link[name='All']"}
  - {id: active, kind: click, selector: "role=link[name='Active']"}
  - {id: clear, kind: click, selector: "#clear-completed"}
  - {kind: fill, selector: "#new-todo", value: take out bins}
  - {kind: press, selector: "#new-todo", key: Enter}
  - {id: paid, kind: click, selector: "#todo-list li:has-text('pay rent') .toggle"}
  - {id: active-again, kind: click, selector: "role=link[name='Active']"}
oracle: {id: dom-count, selector: "#todo-list li", expect: 3}
