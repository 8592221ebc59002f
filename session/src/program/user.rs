//! The guest's users.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::agent::User;
use crate::host::Host;
use crate::linux::OWN_USERS;

/// The user with this name or ID. An ID needs no entry in `/etc/passwd`.
pub fn find(wanted: &str, host: &Host) -> Result<User> {
    let read = |path| fs::read(host.locate(Path::new(path))).map(|it| String::from_utf8_lossy(&it).into_owned());
    let users = read("/etc/passwd").unwrap_or_else(|_| OWN_USERS.into());
    look_up(wanted, &users, &read("/etc/group").unwrap_or_default())
        .with_context(|| format!("/etc/passwd has no user called `{wanted}`; name another, or give an ID"))
}

fn look_up(wanted: &str, users: &str, groups: &str) -> Option<User> {
    let entry = |line: &str| {
        let [name, _, id, group, _, home, ..] = line.split(':').collect::<Vec<_>>()[..] else { return None };
        let membership = |line: &str| {
            let [_, _, id, members] = line.split(':').collect::<Vec<_>>()[..] else { return None };
            members.split(',').any(|member| member == name).then(|| id.parse().ok())?
        };
        [name, id].contains(&wanted).then_some(())?;
        let (id, group, other_groups) = (id.parse().ok()?, group.parse().ok()?, groups.lines().filter_map(membership));
        Some(User { name: Some(name.into()), id, group, other_groups: other_groups.collect(), home: home.into() })
    };
    users.lines().find_map(entry).or_else(|| {
        let id = wanted.parse().ok().filter(|&id| id != u32::MAX)?;
        Some(User { name: None, id, group: id, other_groups: Vec::new(), home: format!("/home/{id}").into() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_id_with_all_groups() {
        let find = |wanted| look_up(wanted, "#\nann:x:1000:100:Ann:/home/ann:/bin/sh\n", "a:x:4:bo,ann\nb:x:5:anna\n");
        let ann =
            User { name: Some("ann".into()), id: 1000, group: 100, other_groups: vec![4], home: "/home/ann".into() };
        assert_eq!([find("ann"), find("1000"), find("bo")], [Some(ann.clone()), Some(ann), None]);
        assert_eq!(find("77").map(|user| (user.name, user.id, user.group)), Some((None, 77, 77)));
    }
}
