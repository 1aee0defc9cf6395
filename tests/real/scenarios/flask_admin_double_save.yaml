# The journey of flask_admin_double_save/test_journey.py. Its conftest.py empties the database before each test.
id: phone-order
reset: none
setup:
  - {kind: goto, path: /login}
  - {kind: fill, selector: "[name=username]", value: clerk}
  - {kind: fill, selector: "[name=password]", value: {env: SHOP_PASSWORD}}
  - {kind: click, selector: "role=button[name='Log in']"}
steps:
  - {kind: click, selector: "nav >> role=link[name='Customer']"}
  - {kind: click, selector: "role=link[name='Create']"}
  - {kind: fill, selector: "#name", value: Grace Hopper}
  - {kind: fill, selector: "#email", value: grace@example.test}
  - {kind: fill, selector: "#city", value: Arlington}
  - {kind: click, selector: "[value=Save]"}
  - {kind: click, selector: "role=link[name='Create']"}
  - {kind: fill, selector: "#name", value: Typo Tpyo}
  - {kind: fill, selector: "#email", value: typo@example.test}
  - {kind: click, selector: "[value=Save]"}
  - {kind: dialog}
  - {kind: click, selector: "tr:has-text('Typo Tpyo') [title='Delete record']"}
  - {kind: fill, selector: "input[name=search]", value: Grace}
  - {kind: press, selector: "input[name=search]", key: Enter}
  - {kind: click, selector: "nav >> role=link[name='Order']"}
  - {kind: click, selector: "role=link[name='Create']"}
  - {kind: click, selector: "#s2id_customer"}
  - {kind: click, selector: ".select2-result-label:has-text('Grace Hopper')"}
  - {kind: fill, selector: "#reference", value: PO-1473}
  - {kind: fill, selector: "#quantity", value: 3}
  - {kind: check, selector: "#gift"}
  - {kind: fill, selector: "#notes", value: Leave at reception}
  - {id: slow, kind: delay, method: POST, urlIncludes: /admin/order/new/, ms: 1500}
  - {id: save, kind: click, selector: "[value=Save]"}
  - {id: gap, kind: wait, ms: 120}
  - {id: save-again, kind: click, selector: "[value=Save]"}
  - {kind: waitFor, selector: .alert-success}
oracle: {id: dom-count, selector: "table.model-list tbody tr:has-text('PO-1473')", expect: 1}
