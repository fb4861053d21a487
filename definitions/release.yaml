name: release
description: A version is deployed once two of its three reviewers have approved it.

input:
  version: str
  reviewers: {type: list, items: str, default: [backend, frontend, operations]}

initial: vote
states:
  vote:
    for_each: =input.reviewers
    join: 2                        # the second approval cancels the branch that is left
    do:
      initial: wait
      states:
        wait:
          alert_after: 2d
          on:
            approve: {when: event.actor == item, to: approved}
            reject: {when: event.actor == item, to: rejected}
        approved: {end: completed, output: =item}
        rejected: {end: cancelled}
    next: deploy
    catch:
      BranchCancelled: rejected    # taken at the second "no", when two approvals are out of reach

  deploy:
    run: deploy_version
    args: {version: =input.version}
    next: released

  released:
    end: completed
    output:                        # a branch that did not count is null in the list
      approved_by: =[name for name in steps.vote if name is not None]

  rejected: {end: cancelled}
