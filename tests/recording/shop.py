"""A page for the tiny app whose bug needs three steps: choose Large, add it, and pay."""

PAGE = """<!doctype html><link rel="icon" href="data:,">
<label>Note <input id="note"></label> <label>Code <input id="code" type="password"></label>
<select id="size"><option value="s">Small<option value="l">Large</select>
<button id="add">Add</button> <button id="help">Help</button> <button id="pay">Pay</button> <p id="total">0</p>
<script>
  const prices = {s: {cents: 3}, l: __FIXED__ ? {cents: 5} : undefined};
  const cart = [];
  add.onclick = () => cart.push(size.value);
  pay.onclick = () => total.textContent = cart.reduce((sum, one) => sum + prices[one].cents, 0);
</script>
"""


def assert_minimizes(project, app, name, env=None):
    """To a verified test, which is red now and green once the app is fixed. Returns the kinds that it kept."""
    with (project.path / name).open("a") as file:
        file.write(
            "budget: {baselineRuns: 1, reductionConfirmRuns: 1, verifyRuns: 1, stepTimeoutMs: 30000}\n"
        )
    assert project.reproseed("minimize", name, env=env).code == 0
    report = project.report()
    assert report["status"] == "verified-one-minimal"
    app.fixed = True
    assert project.pytest(report["testPath"], env=env).outcomes == {"passed": 1}
    return [step.partition("#")[0] for step in report["keptStepIds"]]
