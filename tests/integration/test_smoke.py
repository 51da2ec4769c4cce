"""One small real deployment, from the first command to the last. `scripts/test` runs this file with the unit tests."""

from tests.support.cli import manifest_of, tfenv


def test_deploy_check_and_deploy_again(deployed, no_gpu):
    folder, output = deployed("--binding", "tensorflowsharp")
    assert "the gradient 17502 on the CPU" in output.stdout
    assert "[no-c-headers]" in output.stderr
    assert manifest_of(folder)["runtimes"][0]["request"]["build"]["binding"] == "tensorflowsharp"
    assert tfenv("check", folder, "--full", "--json").json["selected"]["verified"] == "computed"
    assert tfenv("doctor", folder, "--json", env=no_gpu).json["ok"]
    again = tfenv("deploy", folder, "--binding", "tensorflowsharp", "--offline", "--json", env=no_gpu)
    assert again.json["changed"] is False
