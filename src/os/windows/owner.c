#include "os/owner.h"

#include <windows.h>

#include <aclapi.h>

#include "os/error.h"
#include "os/path.h"
#include "os/windows/handle.h"
#include "os/windows/wide.h"

typedef union {
    TOKEN_USER token;
    char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
} token_user;

static bool find_user(token_user *user) {
    HANDLE token;
    DWORD size;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return false;
    bool found = GetTokenInformation(token, TokenUser, user, sizeof *user, &size);
    CloseHandle(token);
    return found;
}

bool tg_owner_is_trusted(const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    PSID owner = NULL;
    PSECURITY_DESCRIPTOR descriptor = NULL;
    if (!tg_wide_from_path(wide, path) ||
        GetNamedSecurityInfoW(wide, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, NULL, NULL, NULL,
                              &descriptor) != ERROR_SUCCESS)
        return tg_fail(error, TG_ERROR_OTHER, "cannot tell whose it is");
    token_user user;
    bool trusted = owner && (IsWellKnownSid(owner, WinBuiltinAdministratorsSid) ||
                             IsWellKnownSid(owner, WinLocalSystemSid) ||
                             (find_user(&user) && EqualSid(owner, user.token.User.Sid)));
    LocalFree(descriptor);
    return trusted || tg_fail(error, TG_ERROR_DENIED, "it belongs to another user, or to none");
}

typedef struct {
    SECURITY_ATTRIBUTES attributes;
    SECURITY_DESCRIPTOR descriptor;
    union {
        ACL list;
        DWORD room[(sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE) / sizeof(DWORD)];
    } access;
} privacy;

/* An access list of this user alone, which takes nothing from the parent folder. It points into `self`. */
static SECURITY_ATTRIBUTES *only_this_user(privacy *self, DWORD inheritance) {
    token_user user;
    self->attributes = (SECURITY_ATTRIBUTES){sizeof self->attributes, &self->descriptor, FALSE};
    bool ok = find_user(&user) && InitializeAcl(&self->access.list, sizeof self->access, ACL_REVISION) &&
              AddAccessAllowedAceEx(&self->access.list, ACL_REVISION, inheritance, FILE_ALL_ACCESS,
                                    user.token.User.Sid) &&
              InitializeSecurityDescriptor(&self->descriptor, SECURITY_DESCRIPTOR_REVISION) &&
              SetSecurityDescriptorDacl(&self->descriptor, TRUE, &self->access.list, FALSE) &&
              SetSecurityDescriptorControl(&self->descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
    return ok ? &self->attributes : NULL;
}

bool tg_owner_make_folder(const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    privacy access;
    return (tg_wide_from_path(wide, path) &&
            CreateDirectoryW(wide, only_this_user(&access, OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE))) ||
           tg_os_fail(error, "cannot make the folder %s", path);
}

void tg_owner_ensure_file(const char *path) {
    wchar_t wide[TG_PATH_MAX];
    privacy access;
    if (tg_wide_from_path(wide, path))
        tg_handle_close(CreateFileW(wide, GENERIC_WRITE, TG_SHARE_ALL, only_this_user(&access, 0), CREATE_NEW,
                                    FILE_ATTRIBUTE_NORMAL, NULL));
}

/* Windows passes the change on to the job's files in it. Ours are protected, and stay private. */
void tg_owner_open_up(const char *folder) {
    wchar_t wide[TG_PATH_MAX];
    PACL list = NULL;
    PSECURITY_DESCRIPTOR descriptor = NULL;
    if (!tg_wide_from_path(wide, folder) ||
        GetNamedSecurityInfoW(wide, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL, &list, NULL,
                              &descriptor) != ERROR_SUCCESS)
        return;
    if (list)
        SetNamedSecurityInfoW(wide, SE_FILE_OBJECT,
                              DACL_SECURITY_INFORMATION | UNPROTECTED_DACL_SECURITY_INFORMATION, NULL, NULL,
                              list, NULL);
    LocalFree(descriptor);
}

unsigned long tg_owner_user_number(void) {
    return 0;
}
