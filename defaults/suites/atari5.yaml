# The games of Atari-5, with sticky actions. The scores are the usual random and human ones, which are without those.
settings: {eval_episodes: 30, eval_sample: true}
envs:
  ALE/BattleZone-v5: {total_steps: 10_000_000, random: 2360, reference: 37187.5}
  ALE/DoubleDunk-v5: {total_steps: 10_000_000, random: -18.6, reference: -16.4}
  ALE/NameThisGame-v5: {total_steps: 10_000_000, random: 2292.3, reference: 8049}
  ALE/Phoenix-v5: {total_steps: 10_000_000, random: 761.4, reference: 7242.6}
  ALE/Qbert-v5: {total_steps: 10_000_000, random: 163.9, reference: 13455}
